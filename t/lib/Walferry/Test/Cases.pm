package Walferry::Test::Cases;

# Runs the inputs in t/cases/.  In each, setup.sql fills the source before the
# first run and changes.sql follows it; then every table and sequence must be
# equal, with no conflict on the way.  CASES, a pattern in the environment,
# picks some of them.

use strict;
use warnings;

use Exporter       qw(import);
use File::Basename qw(basename);
use Test::More;

our @EXPORT_OK = qw(case_names test_case);

sub case_names
{
	my $pattern = $ENV{CASES} // q{.};
	return grep { /$pattern/ } map { basename($_) } glob 't/cases/*';
}

# $flags returns the arguments for "run", given the scenario after its set-up.
sub test_case
{
	my ($pair, $name, $variant, $flags) = @_;

	return subtest "$name, $variant" => sub {
		my $s = $pair->scenario($name);

		$s->source_file("t/cases/$name/setup.sql");
		my @flags = $flags->($s);
		$s->sync(@flags);
		$s->is_equal('equal after the copy', sequences => 1);

		$s->source_file("t/cases/$name/changes.sql");
		$s->sync(@flags);
		$s->is_equal('equal after the changes', sequences => 1);
		is($s->target_sql('TABLE walferry_state.conflicts'), q{}, 'no conflict');
		$s->finish;
	};
}

1;
