{# Write a call to pglof. Arguments pass through by name, so the database alone validates them. #}

{% macro qualified(name) -%}
    {{ adapter.quote(var('pglof_schema', 'public')) }}.{{ name }}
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
    {%- for given in (relation, arguments.get('baseline')) if execute and '__dbt__cte__' in given | string -%}
        {{ exceptions.raise_compiler_error(
            function ~ " reads a table or a view, but " ~ given | string | replace('__dbt__cte__', '')
            ~ " is ephemeral. Give it materialized='view'.") }}
    {%- endfor -%}
    {{ pglof.qualified(function) }}({{ pglof.literal(relation | string) }}
    {%- for name, value in arguments.items() -%}
        {%- set is_one_name = name in ('columns', 'partition_by', 'ignore') and value is string -%}
        , {{ adapter.quote(name) }} => {{ pglof.literal([value] if is_one_name else value) }}
    {%- endfor -%}
    )
{%- endmacro %}
