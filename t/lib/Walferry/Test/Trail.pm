package Walferry::Test::Trail;

# Helpers for the tests of capture and apply.
#
#   trail_of($s)                 the scenario's trail folder
#   capture($s, @args)           capture --until now exits 0; a test
#   apply($s, @args)             apply --until end exits 0; a test
#   segments($folder)            the paths of its segments, in order
#   clone_trail($folder)         a copy of it in a new folder
#   read_bytes($path), write_bytes($path, $bytes)
#   source_now($s)               an LSN after every commit so far
#   wait_for_capture($s)         until the slot has confirmed all of them
#   printed($folder)             the lines of print-trail, parsed

use strict;
use warnings;

use Carp       qw(croak);
use Exporter   qw(import);
use File::Copy qw(copy);
use JSON::PP   qw(decode_json);
use PostgreSQL::Test::Utils ();
use Test::More;
use Walferry::Test;

our @EXPORT_OK = qw(trail_of capture apply segments clone_trail read_bytes
  write_bytes source_now wait_for_capture printed);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

sub trail_of { return shift->tempdir . '/trail'; }

sub capture
{
	my ($s, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $s->walferry_ok([ 'capture', '--trail', trail_of($s), '--until', 'now', @args ]);
}

sub apply
{
	my ($s, @args) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	unshift @args, '--trail', trail_of($s) if !grep { $_ eq '--trail' } @args;
	return $s->walferry_ok([ 'apply', '--until', 'end', @args ]);
}

sub segments
{
	my ($folder) = @_;
	my @paths = sort grep { /\d{12}[.](?:trail|open)\z/ } glob "$folder/*";
	return @paths;
}

sub clone_trail
{
	my ($folder) = @_;
	my $clone = PostgreSQL::Test::Utils::tempdir('trail');
	copy($_, $clone) or croak "could not copy $_: $!" for segments($folder);
	return $clone;
}

sub read_bytes
{
	my ($path) = @_;
	open my $file, '<:raw', $path or croak "could not open $path: $!";
	my $bytes = do { local $/ = undef; <$file> };
	close $file;
	return $bytes;
}

sub write_bytes
{
	my ($path, $bytes) = @_;
	open my $file, '>:raw', $path or croak "could not create $path: $!";
	print {$file} $bytes;
	close $file or croak "could not write $path: $!";
	return;
}

sub source_now
{
	my ($s) = @_;

	# The commit that follows gets the position flushed.
	my ($lsn) = split /\n/,
	  $s->source_sql('SELECT pg_current_wal_insert_lsn(); SELECT pg_current_xact_id()');
	return $lsn;
}

sub wait_for_capture
{
	my ($s) = @_;
	my ($lsn, $name) = (source_now($s), $s->name);
	return $s->wait_for_source("SELECT confirmed_flush_lsn >= '$lsn'"
		  . " FROM pg_replication_slots WHERE slot_name = '$name'");
}

sub printed
{
	my ($folder) = @_;
	my $result = walferry('print-trail', '--trail', $folder);
	croak "print-trail failed: $result->{stderr}" if $result->{exit};
	return map { decode_json($_) } split /\n/, $result->{stdout};
}

1;
