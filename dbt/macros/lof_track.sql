{# A post-hook that keeps a model tracked: post_hook="{{ pglof.lof_track(this, k=10) }}". #}

{% macro lof_track(relation, name=none) -%}
    {%- set name = name or relation.identifier ~ '_lof' -%}
    {%- set view = pglof.literal(adapter.quote(relation.schema) ~ '.' ~ adapter.quote(name)) -%}
    {#- What is tracked is the whole relation, however dbt limits a ref to it. -#}
    {%- set source = pglof.relation_name('lof_track', relation.render()) -%}
    {%- set backup = make_backup_relation(relation, 'table') if execute else relation -%}
    DO $pglof$
    DECLARE
        replaced regclass := to_regclass({{ pglof.literal(backup.render()) }});
    BEGIN
        {#- The old table still holds the views' names. dbt would drop it just so after the commit;
            dropped here, the old views give way to the new in one transaction. #}
        IF EXISTS (SELECT FROM {{ pglof.qualified('lof_status') }} WHERE source = replaced) THEN
            EXECUTE format('DROP %s %s CASCADE',
                           (pg_identify_object('pg_class'::regclass, replaced, 0)).type, replaced);
        END IF;
        IF NOT EXISTS (SELECT FROM {{ pglof.qualified('lof_status') }}
                       WHERE view = to_regclass({{ view }})
                         AND source = {{ pglof.literal(source) }}::regclass) THEN
            {%- do kwargs.update(name=name) %}
            {#- Under --empty an incremental model keeps its rows, which are left for a real run. #}
            {%- do kwargs.update(build=false) if flags.EMPTY %}
            PERFORM {{ pglof.call_sql('lof_track', source, kwargs) }};
        {%- if not flags.EMPTY %}
        ELSE
            PERFORM {{ pglof.qualified('lof_refresh') }}(to_regclass({{ view }}));
        {%- endif %}
        END IF;
    END $pglof$
{%- endmacro %}
