# The inputs in t/cases/, batched and one change at a time.

use strict;
use warnings;

use Test::More;
use Walferry::Test;
use Walferry::Test::Cases qw(case_names test_case);

my $pair = Walferry::Test->new;

for my $name (case_names())
{
	test_case($pair, $name, 'batched', sub { () });
	test_case($pair, $name, 'in order', sub { ('--batch-rows', 1, '--ddl', $name =~ /^ddl-/ ? 'replicate' : 'stop') });
}

done_testing();
