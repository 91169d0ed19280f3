package Walferry::Test::Kafka;

# Apache Kafka's broker on loopback ports of its own, and Debezium under Kafka Connect.
#
#   available(@more)             whether Java, kcat and "tools/fetch-program kafka" are there,
#                                and these other programs of that script
#   new(%options)                a started broker.  settings => {NAME => value};
#                                secure => 1 adds a listener with TLS and SASL, and one with SASL alone
#   address, url                 HOST:PORT, and kafka://HOST:PORT
#   secure_url, secure_flags     that listener, and the --kafka flags for it but the password
#   password                     for that
#   sasl_address                 HOST:PORT of the one without TLS
#   start(%settings), kill9
#   at_full_speed()              for a benchmark: later JVMs have their usual compiler and collector
#   tool($class, @args)          one of Kafka's tools; dies if it fails
#   topics($prefix)              the names that start with it
#   records($topic)              what is committed, in the order of each partition:
#                                {partition, key, value, headers}, the key and value as text
#   count($topic)                how many those are
#   offsets($prefix)             the sum of the end offsets in the topics that start with it
#   debezium($node, $dbname, %properties)
#                                a Process that feeds it from that cluster, which must listen on TCP

use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::INET;
use JSON::PP qw(decode_json);
use List::Util qw(sum0);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file);
use Walferry::Test;
use Walferry::Test::Process;

my $PASSWORD = 'tin-whistle-7';

# These make a short-lived JVM start sooner.
my @jvm_options = qw(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC);

sub password { return $PASSWORD; }

sub at_full_speed
{
	@jvm_options = ();
	return;
}

sub available
{
	my @more = @_;
	return !grep { !have_program($_) } 'java', 'kcat', map { "$_-classpath" } 'kafka', @more;
}

sub _run
{
	my @command = @_;
	my $result = Walferry::Test::Process->run(\@command);
	croak "$command[0] failed: $result->{stdout}$result->{stderr}" if $result->{exit};
	return $result->{stdout};
}

sub _java
{
	my @programs = @_;
	my $classpath = join ':', map { _run("$_-classpath") =~ s/\n//r } @programs;
	return ('java', @jvm_options, '-XX:-UsePerfData', '-Xmx1g', '-Djava.net.preferIPv4Stack=true',
		"-Djava.io.tmpdir=$ENV{TMPDIR}", '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', $classpath);
}

sub _properties
{
	my ($self, %properties) = @_;
	my $path = "$self->{folder}/" . ++$self->{files} . '.properties';
	append_to_file($path, join q{}, map { "$_=$properties{$_}\n" } sort keys %properties);
	return $path;
}

sub _secure_settings
{
	my ($self) = @_;
	my $folder = $self->{folder};

	_run(qw(openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1),
		'-keyout', "$folder/key.pem", '-out', "$folder/certificate.pem");
	append_to_file("$folder/store.pem", _run('cat', "$folder/key.pem", "$folder/certificate.pem"));
	return (
		'ssl.keystore.type' => 'PEM',
		'ssl.keystore.location' => "$folder/store.pem",
		'sasl.enabled.mechanisms' => 'PLAIN',
		map {
			("listener.name.$_.plain.sasl.jaas.config" =>
				  qq{org.apache.kafka.common.security.plain.PlainLoginModule required user_feed="$PASSWORD";})
		} qw(sasl_ssl sasl_plaintext));
}

sub new
{
	my ($class, %options) = @_;
	my $self = bless { folder => PostgreSQL::Test::Utils::tempdir('kafka') }, $class;

	$self->{$_} = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() for qw(address controller secure sasl);
	my $listeners = "PLAINTEXT://$self->{address},CONTROLLER://$self->{controller}"
	  . ($options{secure} ? ",SASL_SSL://$self->{secure},SASL_PLAINTEXT://$self->{sasl}" : q{});
	$self->{config} = $self->_properties(
		'process.roles' => 'broker,controller',
		'node.id' => 1,
		'controller.quorum.voters' => "1\@$self->{controller}",
		'controller.listener.names' => 'CONTROLLER',
		'listeners' => $listeners,
		'listener.security.protocol.map' => 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT',
		'advertised.listeners' => $listeners,
		'log.dirs' => "$self->{folder}/data",
		'log.index.size.max.bytes' => 1 << 20,
		'log.cleaner.dedupe.buffer.size' => 4 << 20,
		'num.partitions' => 3,
		'broker.heartbeat.interval.ms' => 500,
		'broker.session.timeout.ms' => 3000,
		'offsets.topic.replication.factor' => 1,
		'offsets.topic.num.partitions' => 1,
		'transaction.state.log.replication.factor' => 1,
		'transaction.state.log.min.isr' => 1,
		'transaction.state.log.num.partitions' => 1,
		$options{secure} ? $self->_secure_settings : (),
		%{ $options{settings} // {} });
	_run(_java('kafka'), qw(kafka.tools.StorageTool format --cluster-id d2FsZmVycnktdGVzdC1pZA --config), $self->{config});
	$self->start;
	return $self;
}

sub address    { return shift->{address}; }
sub url        { return 'kafka://' . shift->{address}; }
sub secure_url { return 'kafka://' . shift->{secure}; }

sub sasl_address { return shift->{sasl}; }

sub secure_flags
{
	my ($self) = @_;
	return map { ('--kafka', $_) } 'security.protocol=SASL_SSL', 'sasl.mechanism=PLAIN', 'sasl.username=feed',
	  "ssl.ca.location=$self->{folder}/certificate.pem";
}

sub _kcat
{
	my ($self, @args) = @_;
	return ('kcat', '-b', $self->{address}, qw(-X allow.auto.create.topics=false -X fetch.wait.max.ms=10), @args);
}

sub start
{
	my ($self, %settings) = @_;
	my $process = $self->{process} = Walferry::Test::Process->start(
		[ _java('kafka'), 'kafka.Kafka', $self->{config}, map { ('--override', "$_=$settings{$_}") } keys %settings ]);

	wait_until(
		'the broker',
		sub {
			croak 'the broker has ended: ' . $process->stderr if !$process->running;
			return IO::Socket::INET->new($self->{address})
			  && Walferry::Test::Process->run([ $self->_kcat('-L') ])->{stdout} =~ /broker 1 at/;
		});
	return;
}

sub kill9 { return shift->{process}->kill9; }

sub tool
{
	my ($self, $class, @args) = @_;
	return _run(_java('kafka'), $class, '--bootstrap-server', $self->{address}, @args);
}

sub topics
{
	my ($self, $prefix) = @_;
	my @names = sort grep { index($_, $prefix) == 0 } map { $_->{topic} } @{ decode_json(_run($self->_kcat('-L', '-J')))->{topics} };
	return @names;
}

sub records
{
	my ($self, $topic) = @_;
	my @records;

	return if !grep { $_ eq $topic } $self->topics($topic);
	for (split /\n/, _run($self->_kcat(qw(-C -e -q -Z -X isolation.level=read_committed -f), '%p\t%k\t%s\t%h\n', '-t', $topic)))
	{
		my %fields;
		@fields{qw(partition key value headers)} = map { $_ eq 'NULL' ? undef : $_ } split /\t/, $_, -1;
		push @records, \%fields;
	}
	return @records;
}

sub count
{
	my ($self, $topic) = @_;
	return length _run($self->_kcat(qw(-C -e -q -X isolation.level=read_committed -f . -t), $topic));
}

sub offsets
{
	my ($self, $prefix) = @_;
	my @partitions = map { ('-t', "$_:0:-1", '-t', "$_:1:-1", '-t', "$_:2:-1") } $self->topics($prefix);
	return @partitions && sum0(Walferry::Test::Process->run([ $self->_kcat('-Q', @partitions) ])->{stdout} =~ /offset (\d+)/g);
}

sub debezium
{
	my ($self, $node, $dbname, %properties) = @_;
	my $worker = $self->_properties(
		'bootstrap.servers' => $self->{address},
		'listeners' => 'http://127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port(),
		'plugin.discovery' => 'service_load',
		'offset.storage.file.filename' => "$self->{folder}/offsets",
		'offset.flush.interval.ms' => 1000,
		map { ("$_.converter" => 'org.apache.kafka.connect.json.JsonConverter') } qw(key value));
	my $connector = $self->_properties(
		'name' => 'debezium',
		'connector.class' => 'io.debezium.connector.postgresql.PostgresConnector',
		'database.hostname' => '127.0.0.1',
		'database.port' => $node->port,
		'database.user' => 'postgres',
		'database.dbname' => $dbname,
		'plugin.name' => 'pgoutput',
		'slot.name' => 'debezium',
		%properties);

	return Walferry::Test::Process->start(
		[ _java('kafka', 'debezium'), 'org.apache.kafka.connect.cli.ConnectStandalone', $worker, $connector ]);
}

1;
