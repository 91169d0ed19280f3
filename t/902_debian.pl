# "make deb" gives a client package and a server package that work together.

use strict;
use warnings;

use File::Path qw(remove_tree);
use PostgreSQL::Test::Utils ();
use Test::More;
use Walferry::Test;
use Walferry::Test::Package qw(command_output new_checkout version test_installation);

plan skip_all => 'debhelper and postgresql-server-dev-all are not installed'
  if !have_program('dh_make_pgxs') || !have_program('dh');

my $version = version();
my ($major) = command_output('pg_config', '--version') =~ /(\d+)/;
my $checkout = new_checkout();
my $root = PostgreSQL::Test::Utils::tempdir() . '/root';

command_output('make', '-C', $checkout, 'deb');
my ($client, $server) =
  map { (glob "$checkout/build/deb/${_}_${version}_*.deb")[0] // die "no package $_ $version" } 'walferry',
  "postgresql-$major-walferry";

like(command_output('dpkg-deb', '--field', $client, 'Depends'), qr/\blibpq5\b/, 'the client depends on libpq');
like(command_output('dpkg-deb', '--field', $server, 'Depends'), qr/\bpostgresql-$major\b/,
	'the plugin depends on its server');
like(command_output('dpkg-deb', '--info', $client, 'postinst'), qr/systemd-sysusers/,
	q{installing the client creates the service's user});
like(command_output('apt-get', 'install', '--simulate', $client, $server), qr/^Conf walferry /m,
	'apt can satisfy the dependencies');

command_output('dpkg-deb', '--extract', $_, $root) for $client, $server;
remove_tree($checkout);
ok(-s "$root/usr/share/$_", "the client comes with $_")
  for 'man/man1/walferry.1.gz', 'bash-completion/completions/walferry', 'doc/walferry/docs/installing.md';

test_installation($root, '/usr/bin');

done_testing();
