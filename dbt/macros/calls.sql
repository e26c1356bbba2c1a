{# Write a call to pglof. Arguments pass through by name, so the database alone validates them. #}

{# A function that users do not call themselves is in the schema pglof. #}
{% macro qualified(name) -%}
    {{ adapter.quote(var('pglof_schema', 'public')) if name.startswith('lof_') else 'pglof' }}.{{ name }}
{%- endmacro %}

{# A value as SQL. A relation becomes its name, which PostgreSQL reads as a regclass. #}
{% macro literal(value) -%}
    {%- if value is none -%}
        NULL
    {%- elif value is boolean or value is number -%}
        {{ value }}
    {%- elif value is sequence and value is not string and value is not mapping -%}
        ARRAY[{% for item in value %}{{ pglof.literal(item) }}{{ ', ' if not loop.last }}{% endfor %}]::text[]
    {%- else -%}
        '{{ value | string | replace("'", "''") }}'
    {%- endif -%}
{%- endmacro %}

{% macro call_sql(function, relation, arguments) -%}
    {{ pglof.qualified(function) }}({{ pglof.literal(relation | string) }}
    {%- for name, value in arguments.items() -%}
        {%- set is_one_name = name in ('columns', 'partition_by', 'ignore', 'regions') and value is string -%}
        , {{ adapter.quote(name) }} => {{ pglof.literal([value] if is_one_name else value) }}
    {%- endfor -%}
    )
{%- endmacro %}

{# The name of the relation that a ref reads. dbt wraps it in a subquery for each of --empty,
   a filter on event time and a test's where config. #}
{% macro relation_name(function, given) -%}
    {%- set inner = modules.re.match('(?:[(]select [*] from )+((?:"[^"]*"|[^" ])+) where ', given | string) -%}
    {%- set name = inner.group(1) if inner else given | string -%}
    {%- if execute and '__dbt__cte__' in name -%}
        {{ exceptions.raise_compiler_error(
            function ~ " reads a table or a view, but " ~ name | replace('__dbt__cte__', '')
            ~ " is ephemeral. Give it materialized='view'.") }}
    {%- elif execute and given.event_time_filter -%}
        {{ exceptions.raise_compiler_error(
            function ~ " reads every row of " ~ name ~ ", but dbt filters it by event time here,"
            ~ " under --sample or in a microbatch model. To score every row, pass ref(...).render()."
            ~ " To score a sample, select it in a model that has no event_time, and pass that.") }}
    {%- endif -%}
    {{ return(name) }}
{%- endmacro %}

{# A FROM item with the rows that a function gives for a ref, or with none under --empty. #}
{% macro rows_of(function, given, arguments) -%}
    {%- set relation = pglof.relation_name(function, given) -%}
    {%- for name in ('baseline', 'accepted') if arguments.get(name) -%}
        {%- do arguments.update({name: pglof.relation_name(function, arguments[name])}) -%}
    {%- endfor -%}
    {%- set call = pglof.call_sql(function, relation, arguments) -%}
    {#- Like dbt, --empty leaves alone a relation that is passed as a plain name. -#}
    {%- if flags.EMPTY and relation != given | string -%}
        {%- if execute and flags.WHICH != 'compile' -%}
            {%- do run_query(pglof.rehearsal_sql(function, relation, arguments)) -%}
        {%- endif -%}
        (SELECT * FROM {{ call }} WHERE false LIMIT 0)
    {%- else -%}
        {{ call }}
    {%- endif -%}
{%- endmacro %}

{# Makes the call on empty copies of its relations, so that a wrong column or option fails. #}
{% macro rehearsal_sql(function, relation, arguments) -%}
    {%- set copies = {'pg_temp.pglof_source': relation} -%}
    {#- An empty column of arrays has no length that components could be checked against. -#}
    {%- set arguments = dict(arguments, components=none) -%}
    {%- if arguments.get('baseline') -%}
        {%- do copies.update({'pg_temp.pglof_baseline': arguments.baseline}) -%}
        {%- do arguments.update(baseline='pg_temp.pglof_baseline') -%}
    {%- endif -%}
    DO $pglof$
    BEGIN
        {#- A tracked view stands for its table and its options, which a copy would not. #}
        IF NOT EXISTS (SELECT FROM {{ pglof.qualified('lof_status') }}
                       WHERE view = ANY ({{ pglof.literal(copies.values() | list) }}::regclass[])) THEN
            {%- for copy, original in copies.items() %}
            CREATE TABLE {{ copy }} (LIKE {{ original }});
            {%- endfor %}
            PERFORM FROM {{ pglof.call_sql(function, 'pg_temp.pglof_source', arguments) }};
            DROP TABLE {{ copies | join(', ') }};
        END IF;
    END $pglof$
{%- endmacro %}
