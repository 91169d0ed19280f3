package Walferry::Bench::Chart;

# Draws lines of the report as groups of bars.  Workloads differ too much for
# one axis, so each group is scaled to its slowest run.

use strict;
use warnings;

use List::Util qw(max min);

my ($WIDTH, $BARS_LEFT, $LONGEST_BAR, $BAR_STEP, $GROUP_GAP) = (760, 270, 420, 18, 14);

sub _text
{
	my ($x, $y, $text, $attributes) = @_;
	$text =~ s/([&<])/'&#' . ord($1) . ';'/ge;
	return sprintf '<text x="%.0f" y="%d"%s>%s</text>', $x, $y + 12,
	  $attributes ? " $attributes" : q{}, $text;
}

sub _bar
{
	my ($line, $name, $y, $pixels_per_unit) = @_;
	my @samples = @{ $line->{samples}{$name} };
	my ($low, $high) = map { $BARS_LEFT + $_ * $pixels_per_unit } min(@samples), max(@samples);
	my $median = $line->{medians}{$name};

	return (
		_text($BARS_LEFT - 8, $y, $name, 'text-anchor="end"'),
		sprintf(
			'<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>',
			$BARS_LEFT, $y, $median * $pixels_per_unit,
			$BAR_STEP - 3, $name eq 'walferry' ? '#2f6fb3' : '#b8bec6'),
		sprintf('<path d="M%.1f %.1fH%.1f" stroke="#222"/>', $low, $y + 7.5, $high),
		_text($high + 6, $y, sprintf('%.2f %s', $median, $line->{unit})));
}

sub svg
{
	my @lines = @_;
	my @shapes = _text(12, 10,
		'Median time, with the range as a line. Shorter is better; each workload has its own scale.');
	my $y = 42;

	for my $line (@lines)
	{
		my $samples = $line->{samples};
		my $pixels_per_unit = $LONGEST_BAR / max(map { @$_ } values %$samples);

		push @shapes, _text(12, $y, $line->{title}, 'font-weight="bold"');
		for my $name ('walferry', grep { $_ ne 'walferry' } sort keys %$samples)
		{
			push @shapes, _bar($line, $name, $y, $pixels_per_unit);
			$y += $BAR_STEP;
		}
		$y += $GROUP_GAP;
	}

	return join "\n",
	  qq{<svg xmlns="http://www.w3.org/2000/svg" width="$WIDTH" height="$y" viewBox="0 0 $WIDTH $y"}
	  . ' font-family="sans-serif" font-size="12" fill="#222">',
	  '<rect width="100%" height="100%" fill="#fff"/>', @shapes, "</svg>\n";
}

1;
