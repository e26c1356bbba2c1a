-- Puts back the grants that a restore without privileges, or REASSIGN OWNED, left out.

SELECT pglof.share_log(t.id, t.owner) FROM pglof.visible AS t
WHERE NOT pglof.may_log(t.id, t.owner)
   OR NOT has_table_privilege('public', to_regclass('pglof.pending_' || t.id), 'SELECT');

-- Only where the schema has no grants at all, so that what an owner revoked stays revoked.
SELECT pglof.share(t) FROM pglof.visible AS t
WHERE pg_has_role(t.owner, 'USAGE')
  AND (SELECT nspacl IS NULL FROM pg_namespace WHERE nspname = ('pglof_' || t.id)::name);
