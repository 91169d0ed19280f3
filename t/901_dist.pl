# "make demo" works in the tarball of "make dist", and cleans up after itself.

use strict;
use warnings;

use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;
use Walferry::Test::Package qw(command_output new_checkout files_under version);

my $name = 'walferry-' . version();
my $checkout = new_checkout();
my $folder = PostgreSQL::Test::Utils::tempdir();
my @tracked = map { "/$_" } split /\n/, command_output('git', '-C', $checkout, 'ls-files');

append_to_file("$checkout/private.yaml", "untracked\n");
command_output('make', '-C', $checkout, 'dist');
command_output('tar', '--extract', "--file=$checkout/build/$name.tar.gz", '-C', $folder);
remove_tree($checkout);
is_deeply(files_under("$folder/$name"), [ sort @tracked ], 'the tarball has just the tracked files');

my $output = command_output('make', '-C', "$folder/$name", 'demo');
like($output, qr/insert-exists.*overwrite/, 'the demo shows a conflict');
like($output, qr/^All 5 tables are equal\.$/m, 'the demo ends with equal tables');

my ($sandbox) = $output =~ m{host=(\S+)/tmp } or die "the demo names no folder:\n$output";
ok(!-e $sandbox, 'the demo removes its clusters');

done_testing();
