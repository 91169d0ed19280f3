package Walferry::Test::Replay;

# A consumer of a feed in the format "json", which holds its tables in memory and dies at any
# message that does not fit them.
#
#   new(%options)                upserts => 1: an update or a delete may find no row;
#                                repeats => 1: messages that have come before are passed over
#   lines($text)                 takes in whole lines; returns the object
#   messages                     all that it has taken in.  A number is a string after a "#"
#   ops                          how many there were of each op
#   matches($s, $test_name, %options)
#                                it has the tables of the source; a test.  queries => {'public.t' =>
#                                'SELECT ...'} replaces tables, and with undef leaves them out
#
# Exported:
#
#   feed_of($s)                  the path of the scenario's feed
#   stream($s, @args)            stream --until now to that file exits 0; a test
#   feed_text($s)                that file after those that it has been rotated to
#   is_replayed($s, $test_name, %options)
#                                that text gives the source's tables; a test.  Returns the object
#   replay_topics($kafka, $prefix, %options)
#                                an object that has taken in each partition by itself

use strict;
use warnings;

use Carp     qw(croak);
use Exporter qw(import);
use JSON::PP;
use Test::More;
use Walferry::Test::Trail qw(read_bytes);

our @EXPORT_OK = qw(feed_of stream feed_text is_replayed replay_topics);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

my $JSON = JSON::PP->new->canonical->ascii;

sub new
{
	my ($class, %options) = @_;
	return bless { %options, tables => {}, messages => [], last => q{} }, $class;
}

sub messages { return @{ shift->{messages} }; }

sub ops
{
	my ($self) = @_;
	my %counts;
	$counts{ $_->{op} }++ for $self->messages;
	return \%counts;
}

sub _name { my ($of) = @_; return "$of->{schema}.$of->{table}"; }

sub _identity
{
	my ($table, $row) = @_;
	return $JSON->encode(@{ $table->{key} } ? [ @$row{ @{ $table->{key} } } ] : $row);
}

sub _add
{
	my ($table, $row) = @_;
	my $rows = $table->{rows}{ _identity($table, $row) } //= [];

	croak 'a row has other columns than its table'
	  if join(',', sort keys %$row) ne join ',', sort map { $_->{name} } @{ $table->{columns} };
	croak 'a key comes twice' if @$rows && @{ $table->{key} };
	push @$rows, $row;
	return;
}

sub _schema
{
	my ($self, $message) = @_;
	my ($name, $action) = (_name($message), $message->{action});
	my $table = delete $self->{tables}{ _name($message->{was} // $message) };

	croak "$action of a table that is " . ($table ? 'known' : 'unknown') if $action eq 'create' xor !$table;
	return if $action eq 'drop';
	croak 'two tables have one name' if $self->{tables}{$name};
	my $altered = $self->{tables}{$name} = { %$message{qw(key columns)}, rows => {} };
	my $renamed = $message->{renamed} // {};
	for my $row (map { @$_ } values %{ $table->{rows} // {} })
	{
		delete @$row{ @{ $message->{dropped} // [] } };
		_add($altered, { (map { ($renamed->{$_} // $_) => $row->{$_} } keys %$row), %{ $message->{added} // {} } });
	}
	return;
}

sub _change
{
	my ($self, $message) = @_;
	my $table = $self->{tables}{ _name($message) } // croak 'the table is unknown';
	my $old;

	if ($message->{op} eq 'update' || $message->{op} eq 'delete')
	{
		$old = pop @{ $table->{rows}{ _identity($table, $message->{key} // $message->{old} // croak 'it has no key') } };
		croak 'the row is unknown' if !$old && !$self->{upserts};

		# After a rewrite of the keys that the feed has yet to notice, that row can be under its new key.
		delete $table->{rows}{ _identity($table, $message->{new}) } if !$old && $message->{new} && @{ $table->{key} };
	}
	_add($table, { (map { $_ => $old->{$_} } @{ $message->{unchanged} // [] }), %{ $message->{new} } }) if $message->{new};
	return;
}

sub _take
{
	my ($self, $message) = @_;
	my $op = $message->{op};

	if ($message->{seq})
	{
		my $place = sprintf '%08s/%08s/%012d', split(m{/}, $message->{lsn}), substr $message->{seq}, 1;
		return if $place le $self->{last} && $self->{repeats};
		croak "it does not follow $self->{last}" if $place le $self->{last};
		$self->{last} = $place;
	}
	push @{ $self->{messages} }, $message;
	return $self->_schema($message) if $op eq 'schema';
	return $self->_change($message) if $op =~ /\A(?:row|insert|update|delete)\z/;
	for my $emptied ($op eq 'reload' ? $message : @{ $message->{tables} // [] })
	{
		($self->{tables}{ _name($emptied) } // croak 'the table is unknown')->{rows} = {};
	}
	return;
}

sub lines
{
	my ($self, $text) = @_;

	croak 'the last line is torn' if $text =~ /[^\n]\z/;
	for my $line (split /\n/, $text)
	{
		my $marked = $line =~ s{("(?:[^"\\]++|\\.)*+")|(-?\d[\d.eE+-]*)}{$1 // qq("#$2")}ger;
		eval { $self->_take(decode_json($marked)); 1 } or croak substr($line, 0, 600) . "\n$@";
	}
	return $self;
}

# For each table, a query that gives its rows as the feed is to have them.
my $ROWS = <<'SQL';
SET search_path = pg_catalog; SET client_encoding = UTF8;
WITH RECURSIVE base (type, oid) AS (
  SELECT oid, oid FROM pg_type WHERE typtype <> 'd' UNION ALL SELECT t.oid, b.oid FROM pg_type t JOIN base b ON b.type = t.typbasetype)
SELECT format('SELECT json_build_array(%L, coalesce(jsonb_agg(%s), ''[]'')) FROM ONLY %s',
  coalesce(obj_description(c.oid), nspname || '.' || relname),
  concat_ws(' || ', '''{}''::jsonb', (
    SELECT string_agg(format('jsonb_build_object(%L, CASE WHEN num_nulls(%I) = 0 THEN %s END)', attname, attname,
      format(CASE WHEN b.oid = 'bool'::regtype THEN '%I::bool'
                  WHEN b.oid = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[]) THEN $$regexp_replace(concat(%I), '^(?=-?\d)', '#')$$
                  ELSE 'concat(%I)' END, attname)), ' || ')
    FROM pg_attribute JOIN base b ON b.type = atttypid WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)), c.oid::regclass)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE (relkind = 'r' AND nspname !~ '^(pg_|information_schema|walferry)' OR n.oid = pg_my_temp_schema()) ORDER BY relkind \gexec
SQL

sub differences
{
	my ($self, $s, %options) = @_;
	my %queries = %{ $options{queries} // {} };
	my (%surplus, $views);

	for my $name (grep { defined $queries{$_} } sort keys %queries)
	{
		my $view = 'v' . ++$views;
		$options{before} .= "CREATE TEMP VIEW $view AS $queries{$name}; COMMENT ON VIEW $view IS '$name';";
	}
	my %expected = map { @{ decode_json($_) } } split /\n/, $s->source_sql(($options{before} // q{}) . $ROWS);
	delete @expected{ grep { !defined $queries{$_} } keys %queries };
	for my $name (keys %expected)
	{
		$surplus{"$name $_"}++ for 'exists', map { $JSON->encode($_) } @{ $expected{$name} };
	}
	for my $name (keys %{ $self->{tables} })
	{
		$surplus{"$name $_"}-- for 'exists', map { $JSON->encode($_) } map { @$_ } values %{ $self->{tables}{$name}{rows} };
	}
	return map { ($surplus{$_} > 0 ? 'source: ' : 'feed: ') . s/(.)\1{20,}/$1.../gr } grep { $surplus{$_} } sort keys %surplus;
}

sub matches
{
	my ($self, $s, $test_name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @differences = $self->differences($s, %options);
	ok(!@differences, $test_name) or diag(join "\n", grep { defined } @differences[ 0 .. 4, -5 .. -1 ]);
	return $self;
}

sub feed_of { return shift->tempdir . '/feed.jsonl'; }

sub stream
{
	my ($s, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $s->walferry_ok([ 'stream', '--to', feed_of($s), '--until', 'now', @args ]);
}

sub feed_text
{
	my ($s) = @_;
	return join q{}, map { read_bytes($_) } grep { -e } sort(glob feed_of($s) . '.*'), feed_of($s);
}

sub is_replayed
{
	my ($s, $test_name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return __PACKAGE__->new(%options)->lines(feed_text($s))->matches($s, $test_name, %options);
}

sub replay_topics
{
	my ($kafka, $prefix, %options) = @_;
	my $whole = __PACKAGE__->new;

	for my $topic (grep { !/[.]walferry-/ } $kafka->topics("$prefix."))
	{
		my %partitions;
		$partitions{ $_->{partition} } .= "$_->{value}\n" for $kafka->records($topic);
		for my $part (map { __PACKAGE__->new(%options)->lines($_) } values %partitions)
		{
			push @{ $whole->{messages} }, $part->messages;
			for my $name (keys %{ $part->{tables} })
			{
				my $table = $part->{tables}{$name};
				$whole->{tables}{$name} //= { %$table, rows => {} };
				_add($whole->{tables}{$name}, $_) for map { @$_ } values %{ $table->{rows} };
			}
		}
	}
	return $whole;
}

1;
