# The command line, and the manual pages that are made from its table.  No server is needed.

use strict;
use warnings;

use JSON::PP                qw(decode_json);
use PostgreSQL::Test::Utils qw(slurp_file append_to_file);
use Test::More;
use Walferry::Test;

my $folder = PostgreSQL::Test::Utils::tempdir_short();
my @sides = ('--source', "host=$folder/source", '--target', "host=$folder/target");

sub shell { return Walferry::Test::Process->run([ 'bash', '-c', @_ ]); }

is(walferry('--version')->{stdout}, 'walferry ' . slurp_file('VERSION'), '--version');

my $overview = walferry('--help')->{stdout};
my @verbs = ($overview =~ /^Verbs:\n(.*?)\n\n/ms)[0] =~ /^  (\S+)/mg;
my $manual = slurp_file('docs/reference/commands.md');
my $man = walferry('--generate', 'man')->{stdout} =~ s/\\-/-/gr;
my $completion = "$folder/completion";
append_to_file($completion, walferry('--generate', 'bash-completion')->{stdout});

sub complete
{
	my @words = @_;
	my $script = 'source "$0"; COMP_WORDS=(walferry "$@"); COMP_CWORD=$#; _walferry;'
	  . ' echo "${COMPREPLY[*]}"';
	return [ split q{ }, shell($script, $completion, @words)->{stdout} ];
}

is(scalar @verbs, 16, '--help lists the verbs');
is_deeply(complete(q{}), [ '--help', '--version', @verbs ], 'verbs are completed');
is_deeply(complete('run', '--existing-rows', 'm'), ['merge'], 'and so are choices');
for my $verb (@verbs)
{
	my $help = walferry($verb, '--help')->{stdout};
	my @flags = $help =~ /^  (--\S+)/mg;
	my ($documented) = $manual =~ /^## $verb\n.*?^```text\n(.*?)^```/ms;

	is($documented, $help, "docs/reference/commands.md has the help of $verb");
	is_deeply(complete($verb, '--'), [ '--help', @flags ], "the completion has its flags");
	is_deeply([ grep { $man !~ /^\\fB$_\\fR/m } $verb, @flags ], [], 'and so has the man page');
}

for my $case (
	[ [], qr/no verb is given\n.*--help/ ],
	[ ['rnu'], qr/unknown verb "rnu"\n.*Did you mean "run"/ ],
	[ ['sync'], qr/unknown verb "sync"\n.*Did you mean "run"/ ],
	(map { [ [$_], qr/unknown verb "$_"\n.*See "walferry --help"/ ] } qw(rsync dorp prune-trial skp)),
	[ [ 'run', @sides, '--untl', 'now' ], qr/unknown option --untl\n.*Did you mean --until/ ],
	[ [ 'run', @sides, '-jobs' ], qr/unknown option -jobs\n.*Did you mean --jobs/ ],
	[ [ 'run', @sides, '--repair' ], qr/"run" has no option --repair/ ],
	[ [ 'run', @sides, '--jobs' ], qr/--jobs needs a value/ ],
	[ [ 'run', '--name', @sides ], qr/--name needs a value/ ],
	[ [ 'run', @sides, '--jobs', '-1' ], qr/--jobs: expected a whole number from 1 to 64/ ],
	[ [ 'run', @sides, '--jobs=4x' ], qr/invalid value "4x" for --jobs/ ],
	[ [ 'run', @sides, '--until', 'soon' ], qr/expected now, or an LSN/ ],
	[ [ 'run', @sides, '--until', 'end' ], qr/"run" takes --until now\|LSN/ ],
	[ [ 'run', @sides, '--decoder', 'wal2json' ], qr/expected one of walferry\|pgoutput/ ],
	[ [ 'run', @sides, '--name', 'My-Slot' ], qr/lower-case letters, digits and underscores/ ],
	[ [ 'run', @sides, '--name', 'n' x 49 ], qr/at most 48/ ],
	[ [ 'run', @sides, '--source', q{} ], qr/the value is empty/ ],
	[ [ 'run', @sides, 'dbname=shop' ], qr/unexpected argument "dbname=shop"\n.*quotes/ ],
	[ [ 'run', @sides[ 0, 1 ] ], qr/no target database is given\n.*WALFERRY_TARGET/ ],
	[ [ 'run', @sides, '--config', "$folder/none" ], qr/could not read config file/ ],
	[ [ 'run', @sides, '--config', $folder ], qr/could not read config file/ ],
	[ [ 'run', @sides, '--config', '/dev/zero' ], qr/limit of 16 MB/ ],
	[ ['drop'], qr/no source database is given/ ],
	[ [ 'resync', @sides ], qr/"resync" needs TABLE/ ],
	[ [ 'skip', @sides ], qr/"skip" needs --lsn/ ],
	[ [ 'skip', @sides, '--lsn', '12' ], qr/expected an LSN/ ],
	[ [ 'capture', @sides ], qr/"capture" needs --trail/ ],
	[ [ 'conflicts', @sides, '--prune' ], qr/--prune needs --before/ ],
	[ [ 'cutover', @sides, '--fence', '--unfence' ], qr/--unfence cannot go with/ ])
{
	my ($args, $pattern) = @$case;
	my $result = walferry(@$args);
	like("exit $result->{exit}: $result->{stdout}$result->{stderr}",
		qr/\Aexit 2: walferry: error: .*$pattern/, "wrong usage: $pattern");
}

# The error names the socket, and so shows which setting won.
append_to_file("$folder/config", "target: host=$folder/file\nlog-format: json\n");
my @status = ('status', '--config', "$folder/config");
my $env = { env => { WALFERRY_TARGET => "host=$folder/variable" } };
like(decode_json(walferry(@status)->{stderr})->{message}, qr{/file/}, 'the file is read');
like(walferry(@status, $env)->{stderr}, qr{/variable/}, 'the environment beats it');
like(walferry(@status, "--target=host=$folder/flag", '--log-format=text', $env)->{stderr},
	qr{\Awalferry: error: .*/flag/}, 'and flags beat both');

for my $args (
	[ 'run', '--source', "host=$folder", 'password=hunter2' ],
	[ 'run', '--name', 'postgresql://app:hunter2@db.invalid/shop' ],
	[ 'run', '--sorce=host=db.invalid password=hunter2' ],
	['postgresql://app:hunter2@db.invalid/shop'])
{
	unlike(walferry(@$args)->{stderr}, qr/\A\z|hunter2/, 'a misplaced password is not repeated');
}

my $socket = $folder =~ s{/}{%2F}gr;
for my $case (
	[ '${SOURCE}', qr/holds a variable.*\n.*WALFERRY_SOURCE/ ],
	[ '$SOURCE_URL', qr/holds a variable/ ],
	[ "host=$folder password=hunter2 dbname=shop_\${STAGE}", qr/holds a variable/ ],
	[ "postgresql://app:\${hunter2}\@$socket/shop", qr/holds a variable.*\n.*PGPASSWORD/ ],
	[ "host=$folder\xC2\xA0password=hunter2", qr/holds a non-breaking space/ ],
	[ "jdbc:postgresql://$socket/shop?user=app&password=hunter2", qr/is a JDBC URL\n.*Leave out "jdbc:"/ ],
	[ "postgresql+psycopg2://app:hunter2\@$socket/shop", qr/is not valid\n.*neither starts with/ ],
	[ "app:hunter2\@$socket/shop", qr/is not valid\n.*neither starts with/ ])
{
	my ($conninfo, $pattern) = @$case;
	my $result = walferry('run', @sides, '--source', $conninfo, { env => { PGHOST => $folder } });
	like("exit $result->{exit}: $result->{stderr}",
		qr/\Aexit 2: walferry: error: the connection string of the source $pattern/, "a conninfo that $pattern");
	unlike($result->{stderr}, qr/hunter2/, 'without its password');
}
append_to_file("$folder/template", "target: \${TARGET}\n");
like(walferry('status', '--config', "$folder/template", '--target', $_)->{stderr},
	qr/could not connect/, 'a $ that is meant, or is not used, does no harm')
  for "host=$folder password=a\${b}", "postgresql://$socket/%24{shop}";

unlike(walferry($_, '--help')->{stdout}, qr/--two-way/, "$_ does not list what it refuses") for qw(capture apply);

my $full = shell('walferry --help >/dev/full');
is($full->{exit}, 1, 'a failed write to stdout is a failure');
like($full->{stderr}, qr/could not write to standard output/, 'and says so');

done_testing();
