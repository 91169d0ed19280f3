# Every release must apply the trails in t/trails/.  Never change one that has
# been released: add another for a new format.

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;
use Walferry::Test;
use Walferry::Test::Trail qw(apply);

my $pair = Walferry::Test->new;
my @trails = grep { -d } glob 't/trails/*';

ok(scalar @trails, 'there are trails to apply');
for my $trail (@trails)
{
	my $s = $pair->scenario($trail);

	# The scripts that the trail was captured from give the expected state.
	$s->source_sql(slurp_file($_)) for sort glob "$trail/*.sql";
	apply($s, '--trail', $trail);
	$s->is_equal("$trail gives what its source held", sequences => 1);
	$s->finish;
}

done_testing();
