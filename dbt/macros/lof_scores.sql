{# The body of a model of scores: {{ pglof.lof_scores(ref('sites'), k=10) }}. #}

{% macro lof_scores(relation) -%}
    SELECT * FROM {{ pglof.rows_of('lof_scores', relation, kwargs) }} AS scores
{%- endmacro %}
