# Usage: perl proxy.pl SOCKET
#
# Forwards a loopback port, which it prints, to a server's Unix socket.  After
# SIGUSR1 the connections that are open stay open and carry nothing more, while
# new ones work.  SIGUSR2 closes them, with no last word from either peer.

use strict;
use warnings;

use IO::Select;
use IO::Socket::INET;
use IO::Socket::UNIX;

my ($path) = @ARGV;
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 32)
  or die "could not listen: $!";
my $watched = IO::Select->new($listener);
my (%peer, @silenced, $silence, $cut);

local $SIG{PIPE} = 'IGNORE';
local $SIG{USR1} = sub { $silence = 1 };
local $SIG{USR2} = sub { $cut = 1 };
STDERR->print('port ', $listener->sockport, "\n");

while (1)
{
	my @ready = $watched->can_read(0.1);
	if ($silence)
	{
		push @silenced, values %peer;
		$watched->remove(values %peer);
		($silence, %peer) = (0);
		STDERR->print("silenced\n");
	}
	if ($cut)
	{
		my @open = values %peer;
		$watched->remove(@open);
		$_->close for @open;
		($cut, %peer) = (0);
		STDERR->print('cut ', @open / 2, "\n");
	}
	for my $socket (@ready)
	{
		if ($socket == $listener)
		{
			my $client = $listener->accept or next;
			my $server = IO::Socket::UNIX->new(Peer => $path) or next;
			@peer{ $client, $server } = ($server, $client);
			$watched->add($client, $server);
		}
		elsif (my $other = $peer{$socket})
		{
			my $data;
			next if sysread($socket, $data, 65_536) && $other->print($data);
			delete @peer{ $socket, $other };
			$watched->remove($socket, $other);
			$_->close for $socket, $other;
		}
	}
}
