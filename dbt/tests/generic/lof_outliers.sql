{# Fails on the rows that lof_check lists, and takes its arguments. #}

{% test lof_outliers(model, column_name=none) %}
    {%- if column_name -%}
        {%- do kwargs.setdefault('columns', [column_name | trim('"')]) -%}
    {%- endif -%}

    {#- Under a `where` config, every row stays a neighbour, and only those that match can fail. -#}
    {%- set filtered = config.get('where') -%}
    {%- set relation = pglof.relation_name('lof_check', model) -%}
    {%- set key = kwargs.get('id_column') -%}
    {%- if execute and filtered and not key -%}
        {{ exceptions.raise_compiler_error(
            "lof_outliers with a where config needs id_column, to tell which failing rows match.") }}
    {%- endif %}

    {% if execute and should_store_failures() -%}
    {{ pglof.failures_with_rows(model, kwargs) }}
    {%- else -%}
    SELECT * FROM {{ pglof.rows_of('lof_check', model, kwargs) }} AS failure
    {%- endif %}
    {%- if filtered and key %}
    WHERE failure.key IS NULL
       {#- Compared in the column's own type, since a key's text can depend on the session. #}
       OR (jsonb_populate_record(NULL::{{ relation }},
               jsonb_build_object({{ pglof.literal(key) }}, failure.key))).{{ adapter.quote(key) }}
          IN (SELECT {{ adapter.quote(key) }} FROM {{ model }})
    {%- endif %}
{% endtest %}
