# The format "debezium" against Debezium's own records for the same changes, with and without schemas.

use strict;
use warnings;

use JSON::PP;
use Test::More;
use Walferry::Test;
use Walferry::Test::Kafka;
use Walferry::Test::Replay qw(feed_of feed_text);

plan skip_all => 'needs "tools/install-packages kafka" and "tools/fetch-program kafka debezium"'
  if !Walferry::Test::Kafka::available('debezium');

my $JSON = JSON::PP->new->utf8->canonical->allow_nonref;
my $pair = Walferry::Test->new(tcp => 1);
my $kafka = Walferry::Test::Kafka->new;
my $s = $pair->scenario('debezium');
my %feeds = (
	schemas => [ '--name', 'schemas', '--to', $kafka->url, '--with-schemas' ],
	bare => [ '--name', 'bare', '--to', $kafka->url, '--decoder', 'pgoutput' ],
	file => [ '--name', 'file', '--to', feed_of($s) ]);

sub stream_all
{
	$s->walferry_ok([ qw(stream --format debezium --until now), @{ $feeds{$_} } ]) for sort keys %feeds;
	return;
}

sub wait_for_last
{
	my ($debezium, $count) = @_;
	return wait_until(
		'Debezium',
		sub {
			die $debezium->stderr if !$debezium->running;
			return $count == (() = $kafka->records('theirs.public.last'));
		});
}

$s->source_file('t/feed/debezium_setup.sql');

# A key's schema has the prefix, so that is ours, and only the topics are renamed.
my $debezium = $kafka->debezium(
	$s->source, $s->dbname,
	'topic.prefix' => 'schemas',
	'schema.include.list' => 'public',
	'publication.autocreate.mode' => 'filtered',
	'skipped.operations' => 'none',
	'include.unknown.datatypes' => 'true',
	'transforms' => 'route',
	'transforms.route.type' => 'org.apache.kafka.connect.transforms.RegexRouter',
	'transforms.route.regex' => 'schemas(.*)',
	'transforms.route.replacement' => 'theirs$1');
stream_all();
wait_for_last($debezium, 1);
$s->wait_for_source(q{SELECT active FROM pg_replication_slots WHERE slot_name = 'debezium'});
$s->source_file('t/feed/debezium_changes.sql');
stream_all();
wait_for_last($debezium, 2);
$debezium->kill9;

# Times, versions and positions must be there, and may differ.
sub blank_varying
{
	my ($payload) = @_;
	$_ = defined $_ for @$payload{qw(ts_ms ts_us ts_ns)}, @{ $payload->{source} }{qw(version name ts_ms ts_us ts_ns lsn sequence)};
	delete $payload->{source}{txId} if $payload->{op} eq 'r';
	return;
}

# The differences that docs/feed/debezium.md lists.
sub blank_listed
{
	my ($table, $value) = @_;
	my @rows = grep { defined } @{ $value->{payload} }{qw(before after)};
	my @fields = map { @{ $_->{fields} } } @{ $value->{schema}{fields} // [] }[ $value->{schema} ? (0, 1) : () ];

	$_->{items}{optional} = 1 for grep { $_->{items} && $_->{items}{parameters}{allowed} } @fields;
	delete $_->{default} for grep { $_->{optional} } @fields;

	# Which table comes first or last is anyone's choice, and a table's only row is both of it.
	$value->{payload}{source}{snapshot} =~ s/\A(first|last)\z/$1_in_data_collection/;
	$value->{payload}{source}{snapshot} =~ s/first/last/ if $table =~ /\A(?:Odd.*|last|toasted|unknown)\z/;
	for my $row (@rows)
	{
		delete @$row{qw(big v ts d p f u m)} if $table eq 'defaults' && ($row->{id} % 10 == 2 || $value->{payload}{op} eq 'd');
		delete $row->{d} if $table eq 'times' && $row->{id} % 10 >= 3;
		delete @$row{qw(ts tsz)} if $table eq 'times' && $row->{id} == 4;
	}
	return;
}

sub read_topic
{
	my ($prefix, $table) = @_;
	my %by_key;

	for my $record ($kafka->records("$prefix.public.$table"))
	{
		my ($key, $value) = map { defined ? $JSON->decode($_) : undef } @$record{qw(key value)};
		($key, $value) = map { defined ? { payload => $_ } : undef } $key, $value if $prefix eq 'bare';
		blank_varying($value->{payload}) if $value;
		blank_listed($table, $value) if $value;

		# Ours has a truncate in each partition, and a row without a key in the first.
		my $records = $by_key{ $JSON->encode($key && $key->{payload}) } //= [];
		next if @$records && $value && $value->{payload}{op} eq 't';
		push @$records,
		  {
			key => $key,
			value => $value,
			partition => $key && $record->{partition},
			header => $record->{headers} && $record->{headers} =~ /(__debezium[.](?:new|old)key=[{].*?[}])/ ? $1 : undef
		  };
	}
	return \%by_key;
}

my @tables = map { s/.*[.]//r } $kafka->topics('theirs.');
is(scalar @tables, 12, 'Debezium has written every table');
for my $table (@tables)
{
	my ($theirs, $ours, $bare) = map { read_topic($_, $table) } qw(theirs schemas bare);

	is_deeply($ours, $theirs, "$table: with schemas, in the same partitions");
	for my $record (map { @$_ } values %$theirs, values %$bare)
	{
		delete $record->{partition};
		delete $_->{schema} for grep { defined } @$record{qw(key value)};
	}
	is_deeply($bare, $theirs, "$table: without schemas");
}

my @ops = map { $JSON->decode($_)->{op} } split /\n/, feed_text($s);
is(scalar(grep { $_ eq 'd' } @ops), 7, 'a file has the envelopes alone');
is(join(q{ }, feed_text($s) =~ /"snapshot":"(first|last)"/g), 'first last', 'and the ends of the copy are marked');
$s->finish;
done_testing();
