-- Keys are the field names of table.Relation. Lists are ordered, so that two readings compare.
select json_build_object(
  'OID', c.oid::int8, 'Schema', n.nspname, 'Name', c.relname,
  'Label', format('%I.%I', n.nspname, c.relname),
  'Kind', c.relkind, 'Owner', pg_get_userbyid(c.relowner), 'Owned', pg_has_role(c.relowner, 'USAGE'),
  'Comment', obj_description(c.oid, 'pg_class'),
  'AccessMethod', (select amname from pg_am where oid = c.relam),
  'Tablespace', (select spcname from pg_tablespace where oid = c.reltablespace),
  'Options', c.reloptions || array(select 'toast.' || unnest(reloptions) from pg_class where oid = c.reltoastrelid),
  'RowSecurity', c.relrowsecurity, 'ForceRowSecurity', c.relforcerowsecurity,
  'ReplicaIdentity', c.relreplident,
  'Citus', to_regclass('pg_catalog.pg_dist_partition') is not null,
  'Strategy', p.partstrat,
  'PartitionColumn', (select attname from pg_attribute
                      where attrelid = c.oid and attnum = p.partattrs[0] and p.partnatts = 1),

  'Columns', (
    select json_agg(json_build_object(
      'Name', a.attname, 'Number', a.attnum, 'NotNull', a.attnotnull, 'Identity', a.attidentity <> '', 'Always', a.attidentity = 'a',
      'Default', case when a.attgenerated = '' then pg_get_expr(d.adbin, d.adrelid) end,
      'Generated', case when a.attgenerated <> '' then pg_get_expr(d.adbin, d.adrelid) end,
      'Sequence', (
        select format('%I.%I', sn.nspname, s.relname)
        from pg_class s join pg_namespace sn on sn.oid = s.relnamespace
        where s.relkind = 'S' and s.oid = case
          when a.attidentity <> '' then pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass::oid
          when pg_get_expr(d.adbin, d.adrelid) like 'nextval(%' then (
            select min(refobjid) from pg_depend
            where classid = 'pg_attrdef'::regclass and objid = d.oid
              and refclassid = 'pg_class'::regclass and refobjid <> c.oid) end),
      'Collation', nullif(a.attcollation, 0)::regcollation::text,
      'Inexact', (select not collisdeterministic from pg_collation where oid = a.attcollation),
      'Comment', col_description(c.oid, a.attnum),
      'NotNullName', (select conname from pg_constraint where conrelid = c.oid and contype = 'n' and conkey[1] = a.attnum),
      'Statistics', nullif(a.attstattarget, -1), 'Options', a.attoptions,
      'Storage', a.attstorage, 'Compression', a.attcompression,
      'Types', (
        with recursive chain(depth, oid, typmod) as (
          select 0, a.atttypid, a.atttypmod
          union all
          select depth + 1, case when t.typtype = 'd' then t.typbasetype else t.typelem end,
                 case when t.typtype = 'd' then t.typtypmod else typmod end
          -- The offset keeps the planner from scanning pg_type for each column.
          from chain, lateral (select typtype, typbasetype, typelem, typtypmod, typlen from pg_type where oid = chain.oid offset 0) t
          where t.typtype = 'd' or (t.typelem <> 0 and t.typlen = -1))
        select json_agg((
          select json_build_object(
            'OID', t.oid::int8, 'Name', t.typname, 'Typmod', typmod, 'SQL', format_type(t.oid, typmod),
            'Category', t.typcategory, 'Binary', t.typsend <> 0 and t.typreceive <> 0,
            'Domain', t.typtype = 'd', 'NotNull', t.typnotnull, 'Default', pg_get_expr(t.typdefaultbin, 0),
            'Labels', case when t.typtype = 'e' then (
              select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = t.oid) end,
            'Checks', case when t.typtype = 'd' then (
              select json_agg(json_build_object('Name', conname, 'Condition', pg_get_expr(conbin, 0)) order by conname)
              from pg_constraint where contypid = t.oid and contype = 'c') end)
          from pg_type t where t.oid = chain.oid) order by depth)
        from chain)
    ) order by a.attnum)
    from pg_attribute a
    left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
    where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped),

  'Indexes', (
    select json_agg(json_build_object(
      'OID', x.oid::int8, 'Name', x.relname, 'Unique', i.indisunique, 'Valid', i.indisvalid,
      'Parent', (select inhparent::int8 from pg_inherits where inhrelid = x.oid),
      'Body', substr(pg_get_indexdef(x.oid), 1 + length(format('CREATE %sINDEX %I ON %s%I.%I ',
        case when i.indisunique then 'UNIQUE ' end, x.relname,
        case when x.relkind = 'I' then 'ONLY ' end, n.nspname, c.relname))),
      'Terms', (
        select json_agg(json_build_object(
          'Column', (select attname from pg_attribute where attrelid = c.oid and attnum = i.indkey[k - 1]),
          'SQL', pg_get_indexdef(x.oid, k, false),
          'Statistics', (select nullif(attstattarget, -1) from pg_attribute where attrelid = x.oid and attnum = k),
          'Collation', nullif(i.indcollation[k - 1], 0)::regcollation::text,
          'Inexact', (select not collisdeterministic from pg_collation where oid = i.indcollation[k - 1]),
          'Operator', (select format('operator(%s.%s)', oprnamespace::regnamespace, oprname)
                       from pg_operator where oid = coalesce(k2.conexclop[k], (
                         select amopopr from pg_opclass o join pg_amop on amopfamily = opcfamily
                         where i.indisunique and o.oid = i.indclass[k - 1] and amopstrategy = 3
                           and amoplefttype = opcintype and amoprighttype = opcintype)))) order by k)
        from generate_series(1, i.indnkeyatts) k),
      'Predicate', pg_get_expr(i.indpred, c.oid), 'NullsEqual', i.indnullsnotdistinct,
      'Exclusion', i.indisexclusion, 'Constraint', k2.contype,
      'Definition', pg_get_constraintdef(k2.oid),
      'Deferrable', k2.condeferrable, 'Deferred', k2.condeferred,
      'ConstraintComment', obj_description(k2.oid, 'pg_constraint'),
      'Comment', obj_description(x.oid, 'pg_class'),
      'Tablespace', (select spcname from pg_tablespace where oid = x.reltablespace),
      'Clustered', i.indisclustered, 'ReplicaIdentity', i.indisreplident
    ) order by i.indisprimary desc, x.relname)
    from pg_index i
    join pg_class x on x.oid = i.indexrelid
    left join pg_constraint k2 on k2.conindid = x.oid and k2.conrelid = c.oid and k2.contype in ('p', 'u', 'x')
    where i.indrelid = c.oid),

  'Constraints', (
    select json_agg(json_build_object(
      'Name', k.conname, 'Definition', pg_get_constraintdef(k.oid), 'Condition', pg_get_expr(k.conbin, c.oid),
      'Own', k.coninhcount = 0 and k.conparentid = 0, 'Comment', obj_description(k.oid, 'pg_constraint'),
      'Columns', array(select attname from unnest(k.conkey) with ordinality u(num, at)
                       join pg_attribute on attrelid = k.conrelid and attnum = num order by at),
      'Target', nullif(k.confrelid, 0)::regclass::text, 'TargetOID', k.confrelid::int8,
      'TargetColumns', array(select attname from unnest(k.confkey) with ordinality u(num, at)
                             join pg_attribute on attrelid = k.confrelid and attnum = num order by at)
    ) order by k.conname)
    from pg_constraint k
    where k.conrelid = c.oid and k.contype in ('c', 'f')
      and not exists (select from pg_constraint up where up.oid = k.conparentid and up.conrelid = c.oid)),

  'Referrers', (
    select json_agg(json_build_object(
      'Name', k.conname, 'Table', k.conrelid::regclass::text, 'OID', k.conrelid::int8,
      'Cascades', k.confdeltype in ('c', 'n', 'd'),
      'Columns', array(select attname from unnest(k.conkey) with ordinality u(num, at)
                       join pg_attribute on attrelid = k.conrelid and attnum = num order by at),
      'TargetColumns', array(select attname from unnest(k.confkey) with ordinality u(num, at)
                             join pg_attribute on attrelid = k.confrelid and attnum = num order by at)
    ) order by k.conname, k.conrelid)
    from pg_constraint k
    where k.confrelid = c.oid and k.contype = 'f' and k.connamespace is distinct from to_regnamespace('loader_stage')
      and not exists (select from pg_constraint up where up.oid = k.conparentid and up.confrelid = c.oid)),

  'Triggers', (
    select json_agg(json_build_object(
      'Name', tgname, 'Definition', pg_get_triggerdef(oid), 'Row', tgtype & 1 = 1,
      'Transition', tgoldtable is not null or tgnewtable is not null,
      'Enabled', tgenabled, 'Own', tgparentid = 0, 'Comment', obj_description(oid, 'pg_trigger')) order by tgname)
    from pg_trigger where tgrelid = c.oid and not tgisinternal),

  'Policies', (
    select json_agg(json_build_object('Name', polname, 'Comment', obj_description(oid, 'pg_policy'),
      'Definition', concat(
        case when polpermissive then 'as permissive' else 'as restrictive' end, ' for ',
        case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update' when 'd' then 'delete' else 'all' end,
        ' to ', (select string_agg(case r when 0 then 'public' else r::regrole::text end, ', ') from unnest(polroles) r),
        ' using (' || pg_get_expr(polqual, c.oid) || ')',
        ' with check (' || pg_get_expr(polwithcheck, c.oid) || ')')) order by polname)
    from pg_policy where polrelid = c.oid),

  'Grants', (
    select json_agg(json_build_object(
      'Column', attname, 'Privilege', privilege_type, 'Grantable', is_grantable,
      'Grantee', case grantee when 0 then 'public' else grantee::regrole::text end)
      order by attname, grantee, privilege_type)
    from (select null::name, c.relacl
          union all
          select attname, attacl from pg_attribute where attrelid = c.oid and not attisdropped) acl(attname, items),
         aclexplode(items)
    where grantee <> c.relowner),

  'OwnerLacks', case when c.relacl is not null then array(
    select privilege_type from aclexplode(acldefault('r', c.relowner))
    except select privilege_type from aclexplode(c.relacl) where grantee = c.relowner order by 1) else '{}' end,

  'Statistics', (
    select json_agg(json_build_object(
      'Schema', sn.nspname, 'Name', stxname, 'Target', nullif(stxstattarget, -1),
      'Owner', pg_get_userbyid(stxowner), 'Comment', obj_description(s.oid, 'pg_statistic_ext'),
      'Body', left(substr(pg_get_statisticsobjdef(s.oid), 1 + length(format('CREATE STATISTICS %I.%I', sn.nspname, stxname))),
                   -length(' FROM ' || c.oid::regclass::text))) order by stxname)
    from pg_statistic_ext s join pg_namespace sn on sn.oid = stxnamespace where stxrelid = c.oid),

  'Publications', (
    select json_agg(json_build_object('Name', pubname, 'AllTables', puballtables, 'ViaRoot', pubviaroot) order by pubname)
    from pg_publication b
    where puballtables or exists (
      select from pg_class up
      where up.oid = any (c.oid || array(select relid::oid from pg_partition_ancestors(c.oid)))
        and (exists (select from pg_publication_rel where prpubid = b.oid and prrelid = up.oid)
          or exists (select from pg_publication_namespace where pnpubid = b.oid and pnnspid = up.relnamespace)))),

  -- What refers to the relation itself, not to its name, and is not part of it.
  'Dependents', case when c.relispartition then array(
    select pg_describe_object(classid, objid, 0) from pg_depend d
    where ((refclassid, refobjid) = ('pg_class'::regclass::oid, c.oid)
        or (refclassid, refobjid) = ('pg_type'::regclass::oid, c.reltype)) and deptype = 'n'
      and not exists (select from pg_constraint k where classid = k.tableoid and objid = k.oid and contype = 'f')
      and not exists (select from pg_depend own
                      where (own.classid, own.objid) = (d.classid, d.objid) and own.deptype in ('a', 'i')
                        and own.refclassid = 'pg_class'::regclass and own.refobjid = c.oid)
    union select 'rule ' || rulename from pg_rewrite where ev_class = c.oid
    union select 'a security label' from pg_seclabel where classoid = 'pg_class'::regclass and objoid = c.oid
    union select 'a subscription' from pg_subscription_rel where srrelid = c.oid
    order by 1) end
)
from pg_class c
join pg_namespace n on n.oid = c.relnamespace
left join pg_partitioned_table p on p.partrelid = c.oid
where c.oid = to_regclass(current_setting('loader.relation'))
