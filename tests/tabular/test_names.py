"""What names say, in any order and letter case."""

import pytest

from pglof.tabular import names
from pglof.tabular.names import Sense

# Each pair has the northward name first.
IN_DEGREES = """
lat|lon; LATITUDE|LONGITUD; ylat|xlong; y_lat|x_lon; Latitude (N)|Longitude (E); lat_n|long_w;
latitud|longitud; latitudine|longitudine; breedtegraad|lengtegraad; Breitengrad|Längengrad;
breitengrad|laengengrad; decimalLatitude|decimalLongitude; decimalLat|decimalLon;
start_lati|start_long; pickup_lat|pickup_lng; pickuplatitude|pickuplongitude;
lat_x|lon_x; lat_s|lon_s; INTPTLAT|INTPTLONG;
GPS Latitude|Longitude; lattitude|longtitude; Lat (°N)|Lon (°W); latitudeE7|longitudeE7;
y_wgs84|x_wgs84; Y4326|X4326; WGS84_Y|WGS84_X; gpsy|gpsx; coord_y_deg|coord_x_deg; LAT_DD|LONG_DD
"""
ON_A_PLANE = """
y|x; Y_COORD|X_COORD; POINT_Y|POINT_X; YCoordinate|XCoordinate; coordenada_y|coordenada_x;
Y Coordinate (State Plane)|X Coordinate (State Plane); northing|easting; UTM_N|UTM_E; norte|este;
Hochwert|Rechtswert; y_lambert93|x_lambert93; rd_y|rd_x; y_utm_wgs84|x_utm_wgs84; nord|est
"""
NO_PAIR = """
price_y|price_x; accel_y|accel_x; population|pollution; late|long; lat|long_name; max|may; n|e;
start_lat|end_lon; year|index; latency|length; key|kex; breite|hoehe; lat|lat2; lowest|nordic; y|x1
"""


def pairs(listing):
    return [pair.strip().split("|") for pair in listing.split(";")]


def spellings(pair):
    return [[change(name) for name in pair] for change in (str, str.lower, str.upper)]


@pytest.mark.parametrize(
    ("listing", "sense"),
    [
        (IN_DEGREES, Sense.DEGREES),
        (ON_A_PLANE, Sense.PLANE),
        ("Breite|Länge; geoBreite|geoLaenge; breedte|lengte", Sense.DEGREES_OR_SIZE),
    ],
    ids=["degrees", "plane", "either"],
)
def test_a_pair_is_found_among_other_names(listing, sense):
    for pair in pairs(listing):
        for north, east in spellings(pair):
            found = names.found_pairs(["id", east, "population", north, "long_name"])
            assert [each[:3] for each in found] == [(3, 1, sense)], (north, east)


def test_other_names_make_no_pair():
    for pair in pairs(NO_PAIR):
        assert names.found_pairs(pair) == [], pair
    assert names.found_pairs(["north", "south", "east", "west"]) == []


def test_chosen_names_say_which_is_east_in_any_pair():
    more = "cy|cx; shop_y|shop_x; start_lat|end_lon; lat|b; a|lon; ypos|xpos; site_north|site_east"
    for pair in pairs(f"{IN_DEGREES}; {ON_A_PLANE}; {more}"):
        for north, east in spellings(pair):
            assert names.is_east_first([east, north]), pair
            assert not names.is_east_first([north, east]), pair
    assert not names.is_east_first(["b", "a"])


def test_like_pairs_are_not_crossed():
    found = names.found_pairs(["lat_dms", "lon_dd", "lon_dms", "lat_dd", "lat_err", "lon_err"])
    assert [pair[:2] for pair in found] == [(0, 2), (3, 1), (4, 5)]


def test_a_name_gives_its_unit_and_its_direction():
    units = {"latitudeE7": 1e7, "longitudee7": 1e7, "lat_e6": 1e6, "lon_microdegrees": 1e6}
    units |= dict.fromkeys(["latitude", "zone7_lat", "phase_6_lat", "radar_lat", "Breitengrad"], 1)
    assert {name: names.per_degree(name) for name in units} == units
    assert names.named_pair(["lat_n", "long_w"]).signs == (1, -1)
    assert names.named_pair(["Longitude (E)", "Latitude (S)"]).signs == (-1, 1)
    assert names.named_pair(["lat_s", "lon_s"]).signs == (1, 1)
