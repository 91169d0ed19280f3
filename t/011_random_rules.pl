# Under random rules and a randomly damaged target, batched apply and
# --batch-rows 1 agree with each other and with a model of the rules.

use strict;
use warnings;

use List::Util qw(any shuffle uniq);
use Test::More;
use Walferry::Test;
use Walferry::Test::Twins;

my @COLUMNS = qw(a b c);
my @ORDERS = qw(max max-eq min min-eq);
my ($TABLES, $KEYS) = (12, 25);

sub pick       { my @choices = @_; return $choices[ rand @choices ]; }
sub some       { return grep { rand() < 0.5 } @COLUMNS; }
sub value      { return rand() < 0.15 ? undef : int rand 5; }
sub random_row { return { map { $_ => value() } @COLUMNS }; }
sub literals   { my ($row) = @_; return join ', ', map { $_ // 'NULL' } @$row{@COLUMNS}; }
sub differ     { my ($x, $y) = @_; return ($x // 'null') ne ($y // 'null'); }

# ---- Random rules, and their YAML.

sub random_rule
{
	my (@extra) = @_;
	my $use = pick(qw(overwrite discard ignore), @ORDERS, @extra);
	return { use => $use, (any { $_ eq $use } @ORDERS) ? (by => pick(@COLUMNS)) : () };
}

sub random_list
{
	my (@extra) = @_;
	my @named = (shuffle @COLUMNS)[ 0 .. int(rand 3) - 1 ];
	return [ (map { +{ %{ random_rule(@extra) }, columns => [$_] } } @named), random_rule() ];
}

sub random_compare
{
	my @listed = some();
	return pick('all', 'changed', @listed ? ([@listed], { except => [@listed] }) : ());
}

sub random_rules
{
	return {
		compare => { update => random_compare(), delete => random_compare() },
		conflicts => {
			'insert-exists' => random_list(),
			'update-exists' => random_list('delta', 'delta', 'delta'),
			'update-missing' => pick(qw(overwrite discard ignore)),
			'delete-missing' => pick(qw(discard ignore)),
			'delete-exists' => pick(qw(overwrite discard ignore))
		}
	};
}

sub yaml
{
	my ($node) = @_;
	return '[' . join(', ', map { yaml($_) } @$node) . ']' if ref $node eq 'ARRAY';
	return $node if !ref $node;
	return '{' . join(', ', map { "$_: " . yaml($node->{$_}) } sort keys %$node) . '}';
}

# ---- The model.  A table is {rules, rows => {id => row}}.

sub compared
{
	my ($compare, $old, $new) = @_;
	return @$compare if ref $compare eq 'ARRAY';
	if (ref $compare)
	{
		my %excepted = map { $_ => 1 } @{ $compare->{except} };
		return grep { !$excepted{$_} } @COLUMNS;
	}
	return @COLUMNS if $compare eq 'all' || !$new;
	return grep { differ($old->{$_}, $new->{$_}) } @COLUMNS;
}

sub incoming_wins
{
	my ($rule, $row, $new) = @_;
	return $rule->{use} eq 'overwrite' || $rule->{use} eq 'delta' if !$rule->{by};
	my ($ours, $theirs) = ($row->{ $rule->{by} }, $new->{ $rule->{by} });
	return $rule->{use} =~ /-eq/ if !differ($ours, $theirs);
	return defined $theirs if !defined $ours || !defined $theirs;
	return $rule->{use} =~ /max/ ? $theirs > $ours : $theirs < $ours;
}

sub settle
{
	my ($list, $row, $old, $new) = @_;
	my %settled;
	for my $column (@COLUMNS)
	{
		my ($rule) = grep { !$_->{columns} || $_->{columns}[0] eq $column } @$list;
		my $value = $new->{$column};
		$value += ($row->{$column} // 0) - ($old->{$column} // 0)
		  if $rule->{use} eq 'delta' && defined $value;
		$settled{$column} = incoming_wins($rule, $row, $new) ? $value : $row->{$column};
	}
	return \%settled;
}

sub conflict_met
{
	my ($rules, $row, $old, $new) = @_;
	my $op = !$old ? 'insert' : $new ? 'update' : 'delete';
	return $row ? 'insert-exists' : undef if $op eq 'insert';
	return "$op-missing" if !$row;

	my @compared = compared($rules->{compare}{$op}, $old, $new);
	push @compared, map { ($_->{by} // (), @{ $_->{columns} // [] }) } @{ $rules->{conflicts}{'update-exists'} }
	  if $op eq 'update';
	return (any { differ($row->{$_}, $old->{$_}) } @compared) ? "$op-exists" : undef;
}

# Returns the conflict and its resolution, if one is logged.
sub model_apply
{
	my ($table, $id, $old, $new) = @_;
	my $row = $table->{rows}{$id};
	my $conflict = conflict_met($table->{rules}, $row, $old, $new);
	my $rule = $conflict ? $table->{rules}{conflicts}{$conflict} : 'overwrite';

	$table->{rows}{$id} = ref $rule ? settle($rule, $row, $old, $new) : $rule eq 'overwrite' ? $new : $row;
	my $resolution = ref $rule ? join q{,}, uniq map { $_->{use} } @$rule : $rule;
	return $conflict && $resolution ne 'ignore' ? "$conflict|$resolution" : ();
}

sub model_rows
{
	my ($rows) = @_;
	return join "\n", map { join q{|}, $_, map { $_ // q{} } @{ $rows->{$_} }{@COLUMNS} }
	  grep { $rows->{$_} } 0 .. $KEYS - 1;
}

# ---- The test.

sub statement
{
	my ($name, $id, $old, $new) = @_;
	return "DELETE FROM $name WHERE id = $id;" if !$new;
	return "INSERT INTO $name VALUES ($id, " . literals($new) . ');' if !$old;
	return "UPDATE $name SET (a, b, c) = (" . literals($new) . ") WHERE id = $id;";
}

sub next_row
{
	my ($old) = @_;
	return random_row() if !$old;
	return if rand() < 0.25;
	return +{ %$old, map { $_ => value() } some() };
}

sub change_rows
{
	my ($name, $rows, $id) = @_;
	my $old = $rows->{$id};
	$rows->{$id} = next_row($old);
	return ($old, $rows->{$id}, statement($name, $id, $old, $rows->{$id}));
}

my $pair = Walferry::Test->new;
my %seen;

for my $seed (1 .. $ENV{WALFERRY_TEST_SEEDS} // 2)
{
	srand $seed;
	my $s = $pair->scenario("rules $seed");
	my $twins = Walferry::Test::Twins->new($s);
	my @names = map { "t$_" } 1 .. $TABLES;
	my %tables = map { $_ => { rules => random_rules(), rows => {}, source => {} } } @names;
	my @config = ('--config', $s->config(yaml({ tables => { map { ("public.$_" => $tables{$_}{rules}) } @names } })));
	my @log;

	$s->source_sql(join "\n",
		map { "CREATE TABLE $_ (id int PRIMARY KEY, a int, b int, c int); ALTER TABLE $_ REPLICA IDENTITY FULL;" } @names);
	$twins->sync(@config);

	for my $round (1 .. 3)
	{
		my (@damage, @changes);
		for my $name (map { pick(@names) } 1 .. 60)
		{
			push @damage, (change_rows($name, $tables{$name}{rows}, int rand $KEYS))[2];
		}
		for my $name (map { pick(@names) } 1 .. 900)
		{
			my $id = int rand $KEYS;
			my ($old, $new, $sql) = change_rows($name, $tables{$name}{source}, $id);
			push @changes, $sql, rand() < 0.3 ? 'COMMIT; BEGIN;' : ();
			push @log, map { "$name|$id|$_" } model_apply($tables{$name}, $id, $old, $new);
		}
		$twins->target_sql(join "\n", @damage);
		$s->source_sql(join "\n", 'BEGIN;', @changes, 'COMMIT;');
		$twins->sync(@config);

		my $rows = $twins->is_same(join("\n", map { "SELECT '$_'; SELECT * FROM $_ ORDER BY id;" } @names),
			"seed $seed, round $round: the same rows");
		is_deeply(
			[ split /\n/, $rows ],
			[ map { ($_, split /\n/, model_rows($tables{$_}{rows})) } @names ],
			'the rows of the model');
		$twins->is_same($twins->log_query, 'the same log');
		my $logged = $s->target_sql(
			"SELECT table_name, key->>'id', conflict, resolution FROM walferry_state.conflicts ORDER BY id");
		is_deeply([ split /\n/, $logged ], \@log, 'the log of the model');
	}
	$seen{$_}++ for map { split /[|,]/ } @log;
	$twins->finish;
}

ok($seen{$_}, "the workloads met $_")
  for qw(insert-exists update-missing delete-missing update-exists delete-exists delta), @ORDERS;

done_testing();
