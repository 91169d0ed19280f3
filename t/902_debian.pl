# "make deb" gives a client package and a server package that work together.

use strict;
use warnings;

use File::Path qw(make_path remove_tree);
use PostgreSQL::Test::Utils qw(slurp_file);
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
my ($client, $server, $stand_in) =
  map { (glob "$checkout/build/deb/${_}_${version}_*.deb")[0] // die "no package $_ $version" } 'walferry',
  "postgresql-$major-walferry", "postgresql-$major-walferry-wal2json";

like(command_output('dpkg-deb', '--field', $client, 'Depends'), qr/\blibpq5\b/, 'the client depends on libpq');
like(command_output('dpkg-deb', '--field', $server, 'Depends'), qr/\bpostgresql-$major\b/,
	'the plugin depends on its server');
like(command_output('dpkg-deb', '--contents', $stand_in), qr{/wal2json[.]so -> walferry[.]so$}m, q{a third package has wal2json's name});
is(command_output('dpkg-deb', '--field', $stand_in, 'Conflicts') =~ s/\n//r, "postgresql-$major-wal2json", 'and keeps clear of the real one');
like(command_output('apt-get', 'install', '--simulate', $client, $server), qr/^Conf walferry /m,
	'apt can satisfy the dependencies');

make_path("$root/var/lib/dpkg", "$root/etc");
{
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin:/sbin";
	command_output('dpkg', "--root=$root", "--log=$root.log",
		'--force-not-root,script-chrootless,depends', '--install', $client, $server);
}
remove_tree($checkout);
like(slurp_file("$root/etc/passwd"), qr/^walferry:/m, q{installing the client creates the service's user});
ok((grep { -s "$root$_/lib/systemd/system/walferry-server.service" } q{}, '/usr'), q{the server's unit is installed});
is_deeply([ glob "$root/etc/systemd/system/*.wants/*" ], [], 'but not enabled');
ok(-s "$root/usr/share/$_", "the client comes with $_")
  for 'man/man1/walferry.1.gz', 'bash-completion/completions/walferry', 'doc/walferry/docs/installing.md';
my $manual = "$root/usr/share/doc/walferry/docs";
my @links;
for my $page (glob "$manual/*.md $manual/*/*.md")
{
	push @links, map { $page =~ s{[^/]+$}{$_}r } slurp_file($page) =~ m{\]\(([\w./-]+[.]\w+)[#)]}g;
}
is_deeply([ grep { !-e } @links ], [], 'and with what the manual links to');

test_installation($root, '/usr/bin');

done_testing();
