# Each message that docs/operate/troubleshooting.md quotes is in the source, and each link of the manual leads somewhere.

use strict;
use warnings;

use Encode                  qw(encode);
use File::Basename          qw(dirname);
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

my $ELLIPSIS = encode('UTF-8', "\x{2026}");
my $PLACEHOLDER = qr/%[.*]*[a-z]/;

# One line for each string, with adjacent literals joined and comments left out.
sub strings_of
{
	my ($path) = @_;
	my $literal = qr/"(?:[^"\\\n]|\\.)*"/;
	my @strings = grep { defined } (slurp_file($path) =~ s/U?INT64_FORMAT/"%d"/gr) =~ m{/\*.*?\*/|'(?:[^'\\]|\\.)'|((?:$literal\s*)+)}gs;
	return map { join(q{}, map { substr $_, 1, -1 } /$literal/g) =~ s/\\"/"/gr } @strings;
}

my $strings = join "\n", map { strings_of($_) } glob 'client/*/*.[ch] client/*/*/*.[ch] plugin/*.c';

sub is_in_source
{
	my ($message) = @_;
	my $pattern = join "$PLACEHOLDER(?:\\.$PLACEHOLDER)?", map { quotemeta } split /$ELLIPSIS/, $message, -1;
	return $strings =~ /$pattern/;
}

my @messages = slurp_file('docs/operate/troubleshooting.md') =~ /^\| `([^`]+)` \|/mg;
cmp_ok(scalar @messages, '>', 50, 'the page quotes its messages in the first column');
ok(is_in_source($_), $_) for @messages;
ok(!is_in_source("the replication slot \"$ELLIPSIS\" is purple"), 'a message that is made up is not found');

sub leads_somewhere
{
	my ($page, $link) = @_;
	my ($file, $anchor) = split /#/, $link;
	my $path = length $file ? dirname($page) . "/$file" : $page;
	return -e $path if !-f $path || !defined $anchor;
	return scalar grep { (lc($_) =~ s/[^\w -]//gr =~ tr/ /-/r) eq $anchor } slurp_file($path) =~ /^#+ (.*)/mg;
}

my @pages = glob 'docs/*.md docs/*/*.md';
for my $page (qw(README.md CHANGELOG.md), @pages)
{
	is_deeply([ grep { !leads_somewhere($page, $_) } slurp_file($page) =~ m{\]\((?!https:)([^)\s]+)\)}g ], [], "the links of $page");
}
ok(!leads_somewhere('README.md', '#purple'), 'a heading that is made up is not found');
is_deeply([ grep { index(slurp_file('README.md'), "($_)") < 0 } @pages ], [], 'the README lists every page');

done_testing();
