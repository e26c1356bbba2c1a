{# The query of a test that stores its failures: lof_check's columns, and then the source's. #}

{% macro failures_with_rows(given, arguments) -%}
    {%- set relation = pglof.literal(pglof.relation_name('lof_check', given)) -%}
    {#- A tracked view stands for its table. A model that is not built yet has no columns. -#}
    {%- set columns = run_query(
        "SELECT attrelid::regclass::text, attname::text FROM pg_attribute WHERE attrelid = coalesce("
        ~ "(SELECT source FROM " ~ pglof.qualified('lof_status') ~ " WHERE view = to_regclass(" ~ relation ~ ")),"
        ~ " to_regclass(" ~ relation ~ ")) AND attnum > 0 AND NOT attisdropped ORDER BY attnum") -%}
    {%- set taken = ['id', 'problem', 'lof', 'hint', 'key', 'repair'] -%}
    SELECT failure.{{ taken | join(', failure.') }}
    {%- for _, name in columns %}
        {%- set shown = namespace(name=name) %}
        {%- for _ in taken if shown.name in taken %}{% set shown.name = 'source_' ~ shown.name %}{% endfor %}
        {%- do taken.append(shown.name) %},
           (source.whole).{{ pglof.identifier(name) }} AS {{ pglof.identifier(shown.name) }}
    {%- endfor %}
    FROM {{ pglof.rows_of('check_rows', given, arguments) }} AS failure
    {%- if columns | length %},
    LATERAL (SELECT failure.source_row::{{ columns[0][0] }} AS whole OFFSET 0) AS source
    {%- endif %}
{%- endmacro %}

{% macro identifier(name) -%}
    "{{ name | replace('"', '""') }}"
{%- endmacro %}
