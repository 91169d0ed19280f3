# The inputs in t/cases/ through the built-in decoder, as for a source that
# can have no extension.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Cases qw(case_names test_case);

# This decoder refuses a table without identity unless it is declared insert-only.
my %INSERT_ONLY = (
	'copy-rows-sharing-lsn' => 'public.raw_lines',
	'keyless-duplicate-rows' => 'public.append_only');

my @FLAGS = ('--decoder', 'pgoutput', '--ddl', 'stop');

my $pair = Walferry::Test->new;

for my $name (grep { !/^ddl-/ } case_names())
{
	my $flags = sub {
		my ($s) = @_;

		# Before 18 it cannot carry a generated key, and is refused with this remedy.
		$s->source_sql('ALTER TABLE handles REPLICA IDENTITY FULL')
		  if $name eq 'generated-stored-columns' && $s->source->pg_version < 18;

		my $table = $INSERT_ONLY{$name} or return @FLAGS;
		return (@FLAGS, '--config',
			$s->config("tables: {$table: {insert-only: true}}\n"));
	};

	test_case($pair, $name, 'batched', $flags);
}

done_testing();
