-- Describes the server, the publication and the tables, as one JSON array. See catalog.go.
--
-- $1      the name of the slot and of the publication
-- $2..$4  for each table: its name in the rules, and what is before and after a dot in that
--
-- pubgencols is read through to_jsonb, because versions before 18 lack it.
WITH RECURSIVE
named AS (
  SELECT w.place, (
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = ANY (ARRAY[w.name, w.relation]::name[]) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND (c.relname = w.name AND pg_table_is_visible(c.oid) OR c.relname = w.relation AND n.nspname = w.schema)
    LIMIT 1) AS oid
  FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY w (name, schema, relation, place)
),
members AS (
  SELECT place, oid FROM named
  UNION
  SELECT m.place, i.inhrelid FROM members m JOIN pg_inherits i ON i.inhparent = m.oid
),
-- A partition is in the publications of the tables above it.
lineage AS (
  SELECT DISTINCT oid AS member, oid FROM members
  UNION
  SELECT l.member, i.inhparent FROM lineage l
  JOIN pg_class c ON c.oid = l.oid AND c.relispartition JOIN pg_inherits i ON i.inhrelid = l.oid
),
listed AS (
  SELECT l.member, r.prpubid AS publication, r.oid, r.prattrs IS NOT NULL AS column_list, r.prqual IS NOT NULL AS row_filter
  FROM lineage l JOIN pg_publication_rel r ON r.prrelid = l.oid
  UNION ALL
  SELECT l.member, s.pnpubid, s.oid, false, false FROM lineage l
  JOIN pg_class c ON c.oid = l.oid JOIN pg_publication_namespace s ON s.pnnspid = c.relnamespace
  UNION ALL
  SELECT l.member, p.oid, p.oid, false, false FROM lineage l, pg_publication p WHERE p.puballtables AND l.oid = l.member
),
published AS (
  SELECT l.member,
    min(l.oid::bigint) FILTER (WHERE p.pubname = $1)::text AS ours,
    bool_or(l.column_list OR l.row_filter) FILTER (WHERE p.pubname = $1) AS filtered,
    json_agg(json_build_object('Name', p.pubname, 'ColumnList', l.column_list, 'Generated', to_jsonb(p) ->> 'pubgencols' = 's'))
      FILTER (WHERE p.pubname <> $1) AS elsewhere
  FROM listed l JOIN pg_publication p ON p.oid = l.publication GROUP BY l.member
),
described AS (
  SELECT m.place, json_agg(json_build_object(
    'OID', c.oid::bigint, 'Schema', n.nspname, 'Name', c.relname, 'Kind', c.relkind, 'Logged', c.relpersistence = 'p',
    'File', c.relfilenode::bigint, 'Routed', c.relispartition AND c.oid <> named.oid, 'Identity', c.relreplident,
    'Index', (SELECT relname FROM pg_class WHERE oid = i.indexrelid),
    'Key', (SELECT json_agg(a.attname) FROM pg_attribute a
      WHERE a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])),
    'Published', p.ours, 'Filtered', p.filtered, 'Elsewhere', p.elsewhere) ORDER BY c.oid) AS members
  FROM members m JOIN named USING (place) JOIN pg_class c ON c.oid = m.oid JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
    AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
  LEFT JOIN published p ON p.member = c.oid
  GROUP BY m.place
)
SELECT json_build_array(
  json_build_object(
    'Version', current_setting('server_version_num')::int / 10000,
    'Standby', pg_is_in_recovery(),
    'WALLevel', current_setting('wal_level'),
    'SyncStandbys', current_setting('synchronous_standby_names'),
    'Capped', current_setting('max_slot_wal_keep_size') <> '-1',
    'Role', current_user,
    'MayReplicate', (SELECT bool_or(rolname = current_user AND (rolsuper OR rolreplication)
      OR rolname = 'rds_replication' AND pg_has_role(oid, 'member')) FROM pg_roles WHERE rolname IN (current_user, 'rds_replication')),
    'OtherSlots', (SELECT json_agg(slot_name ORDER BY slot_name) FROM pg_replication_slots WHERE slot_name <> $1),
    'MaxSlots', current_setting('max_replication_slots')::int,
    'MaxWALSenders', current_setting('max_wal_senders')::int,
    'Flushed', CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn() END,
    'Slot', (SELECT json_build_object('Ours', database = current_database() AND plugin = 'pgoutput', 'Lost', wal_status = 'lost',
      'PID', active_pid, 'Confirmed', confirmed_flush_lsn) FROM pg_replication_slots WHERE slot_name = $1)),
  (SELECT json_build_object(
    'Version', p.oid || '.' || p.xmin::text,
    'Complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
    'Generated', to_jsonb(p) ->> 'pubgencols' = 's',
    'Comment', obj_description(p.oid, 'pg_publication'))
  FROM pg_publication p WHERE pubname = $1),
  (SELECT json_agg(json_build_object(
    'OID', t.oid::bigint,
    'Members', d.members,
    'Columns', (SELECT json_agg(json_build_object(
        'Name', a.attname, 'Type', format_type(a.atttypid, a.atttypmod), 'TypeOID', a.atttypid::bigint, 'Output', y.typoutput::text,
        'Category', y.typcategory, 'Generated', a.attgenerated, 'Version', a.xmin::text,
        'Shape', concat_ws(' ', a.attnum, a.attname, a.atttypid, a.attcollation, CASE a.attgenerated WHEN 'v' THEN a.xmin END,
          ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid IN (y.oid, y.typbasetype, y.typelem) ORDER BY oid))) ORDER BY a.attnum)
      FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid WHERE a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'Others', CASE WHEN t.oid IS NULL THEN (
      SELECT json_agg(CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE n.nspname || '.' END || c.relname ORDER BY n.nspname, c.relname)
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)') END
    ) ORDER BY t.place)
  FROM named t LEFT JOIN described d USING (place)))
