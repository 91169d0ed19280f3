# Executes the recipes of docs/replicate/subsets.md, and tries the configs that it says are refused.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Process;

my $pair = Walferry::Test->new;
my $page = slurp_file('docs/replicate/subsets.md');
my $schema = <<~'SQL';
	CREATE TABLE tenants (id int PRIMARY KEY);
	CREATE TABLE orders (id int, tenant_id int REFERENCES tenants, PRIMARY KEY (id, tenant_id));
	CREATE TABLE audit_log (entry text);
	CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE, name text, card text, token uuid, notes text, city text);
	INSERT INTO tenants VALUES (6), (7);
	INSERT INTO orders VALUES (1, 6), (2, 7);
	INSERT INTO audit_log VALUES ('x');
	INSERT INTO customers VALUES (1, 'ada@example.com', 'Ada', '12345678', gen_random_uuid(), 'x', 'Oslo');
	SQL

sub follow
{
	my ($heading, $s, %env) = @_;
	my ($section) = $page =~ /^## \Q$heading\E.*?\n(.*?)^## /ms;
	my ($script) = $section =~ /^```sh\n(.*?)^```/ms;
	my %files = $section =~ /^```yaml\n# (\S+)\n(.*?)^```/gms;
	append_to_file($s->tempdir . "/$_", $files{$_}) for keys %files;
	$s->source_sql($schema);
	my $result = Walferry::Test::Process->run([ 'sh', '-ec', "cd \"\$FOLDER\"\n$script" ],
		env => { FOLDER => $s->tempdir, WALFERRY_SOURCE => $s->source_conninfo, WALFERRY_TARGET => $s->target_conninfo, %env });
	return is($result->{exit}, 0, $heading) || diag $result->{stdout}, $result->{stderr};
}

my $s = $pair->scenario('tenant');
follow('One tenant', $s);
is($s->target_sql('TABLE tenants; TABLE orders; TABLE audit_log'), "7\n2|7", 'has its rows alone');
$s->finish;

$s = $pair->scenario('staging');
follow('Staging', $s);
like($s->target_sql('SELECT email, card, notes, city FROM customers'), qr/\A\w+\@example[.]invalid\|\*{4}5678\|\|Anytown\z/, 'is masked');
$s->finish;

$s = $pair->scenario('eu');
my $us = $pair->scenario('us');
$us->source_sql($schema);
follow('Shards', $s, EU => $s->source_conninfo, US => $us->source_conninfo);
is($s->target_sql('SELECT * FROM orders WHERE id = 1 ORDER BY region'), "1|6|eu\n1|6|us", 'has the rows of both');

$s = $pair->scenario('refused');
$s->source_sql($schema . <<~'SQL');
	CREATE FUNCTION mine(int) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT true';
	CREATE TYPE mood AS ENUM ('calm');
	CREATE TABLE t (id int PRIMARY KEY, at timestamptz, j jsonb, m mood, code varchar(8) UNIQUE, must text NOT NULL,
		twice int GENERATED ALWAYS AS (id * 2) STORED);
	CREATE TABLE p (day text, secret text) PARTITION BY LIST (day);
	CREATE TABLE p0 PARTITION OF p DEFAULT;
	CREATE TABLE parent (secret text);
	CREATE TABLE child () INHERITS (parent);
	SQL
local $ENV{WALFERRY_MASK_KEY} = 'a key for the tests only';
my @refused = (
	[ 't: {where: id IN (SELECT id FROM public.tenants)}', 'a subquery' ],
	[ 't: {where: true; DROP TABLE t}', 'semicolon' ],
	[ 't: {where: true) UNION (SELECT}', 'parentheses' ],
	[ 't: {where: public.mine(id)}', 'public.mine(integer), which is not built in' ],
	[ 't: {where: at > now()}', 'not immutable' ],
	[ 't: {where: at > CURRENT_DATE}', 'immutable' ],
	[ q{t: {where: "at > 'now'"}}, 'the present time' ],
	[ q{t: {where: "at::text > ''"}}, 'timestamptz_out' ],
	[ q{t: {where: "ctid > '(0,0)'"}}, 'a system column' ],
	[ 't: {where: t.id = 1}', 'is not valid' ],
	[ 't: {where: nothing = 1}', '"nothing" does not exist' ],
	[ 't: {where: id}', 'boolean' ],
	[ 't: {where: id = 1, operations: insert}', 'needs insert and update' ],
	[ 't: {mask: {cod: hash}}', 'Did you mean "code"' ],
	[ 't: {mask: {code: hash}}', 'unique index' ],
	[ 't: {mask: {at: shape}}', 'does not fit its type' ],
	[ 't: {mask: {at: {value: never}}}', 'does not fit its type' ],
	[ 't: {mask: {must: null}}', 'NOT NULL' ],
	[ 't: {mask: {twice: hash}}', 'generated column' ],
	[ 't: {add-columns: {code: x}}', 'has a column "code" already' ],
	[ 'tenants: {mask: {id: hash}}', 'would be broken by a mask' ],
	[ 'tenants: {where: id = 7}', 'parents are left out' ],
	[ 'tenants: {add-columns: {region: x}}', 'at both ends' ],
	[ 'p: {mask: {day: hash}}', 'other partitions' ],
	[ 'p: {mask: {secret: hash}}, p0: {where: true}', 'has no mask for "secret"' ],
	[ 'parent: {mask: {secret: hash}}', 'inherits from' ]);
for (@refused)
{
	my ($entry, $reason) = @$_;
	my $result = $s->walferry('check', '--config', $s->config("\ntables: {$entry}"));
	like("$result->{exit} $result->{stdout}$result->{stderr}", qr/\A2 .*yaml:2: .*\Q$reason/s, $entry);
}
$s->source_sql('CREATE TABLE invoices (tenant_id int REFERENCES tenants); INSERT INTO invoices SELECT id FROM tenants');
like($s->walferry('check', '--config', $s->config('tables: {tenants: {where: id = 7}}'))->{stdout},
	qr/invoices_tenant_id_fkey.*orders_tenant_id_fkey/s, 'each foreign key that a filter leaves orphans under is named');
$s->source_sql('DROP TABLE invoices');
my @feed = ('stream', '--to', PostgreSQL::Test::Utils::tempdir() . '/feed', '--until', 'now', '--config');
$s->walferry_exits([ @feed, $s->config('tables: {t: {mask: {at: {value: Jan 1 2000}}}}') ],
	2, qr/Write it as "2000-01-01 00:00:00\+00"/, 'a feed takes a constant only as the server writes it');

my @config = ('--config', $s->config(<<~'YAML'));
	tables:
	  t:
	    where: m = 'calm' AND (j ->> 'a')::int IN (1, 2) AND at > '2020-01-01Z' AND CASE WHEN code LIKE 'a%' THEN id::text COLLATE "C" > '1' END
	  tenants: {mask: {id: hash}}
	  orders: {mask: {tenant_id: hash}}
	YAML
$s->walferry_exits([ 'run', '--two-way', @config ], 2, qr/cannot be combined with --two-way/, 'two-way');
$s->walferry_exits([ 'run', @config, { env => { WALFERRY_MASK_KEY => undef } } ], 2, qr/yaml:\d: the mask hash needs a key/, 'no key');
is($s->target_sql(q{SELECT count(*) FROM pg_namespace WHERE nspname = 'walferry_state'}), 0, 'nothing was written');
if (has_plugin())
{
	$s->sync(@config);
	$s->source_sql(q{INSERT INTO t VALUES (2, now(), '{"a": 1}', 'calm', 'a', ''), (3, now(), '{"a": 3}', 'calm', 'ab', '')});
	$s->sync(@config);
	is($s->target_sql('SELECT id FROM t; SELECT count(*) FROM orders JOIN tenants t ON t.id = tenant_id'), "2\n2", 'what is allowed works');
}

done_testing();
