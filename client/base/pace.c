#include "postgres_fe.h"

#include "base/interrupt.h"
#include "base/pace.h"
#include "base/text.h"

/* An average forgets what is much older than this. */
#define HORIZON_SECONDS 30.0
#define FARTHEST_SECONDS (1000.0 * 24 * 3600)

/* A throttle that was not used for a while allows no more than this much time's bytes at once. */
#define BURST_MICROS (100 * MICROS_PER_MS)
#define LONGEST_SLEEP_MS 100

const char *
work_name(Work work)
{
	static const char *const names[WORKS] = {"copy", "indexes", "catch_up"};

	return names[work];
}

const char *
slower_name(Slower slower)
{
	static const char *const names[SLOWERS] = {"source", "target", "max-rate"};

	return names[slower];
}

void
pacer_sample(Pacer *pacer, Pace *pace, int64 done, int64 left)
{
	int64 now = clock_steady();
	double seconds = (double) (now - pacer->sampled) / MICROS_PER_SECOND;
	bool first = pacer->started == 0;
	Slower slower = SLOWER_TARGET;
	double weight;

	if (!first && seconds < 1)
		return;
	pacer->started = first ? now : pacer->started;
	weight = first ? 0
				   : Min(1, seconds / Min(HORIZON_SECONDS,
										  (double) (now - pacer->started) / MICROS_PER_SECOND));
	pacer->rate += weight * ((double) (done - pacer->done) / seconds - pacer->rate);
	pacer->closing += weight * ((double) (pacer->left - left) / seconds - pacer->closing);
	for (Slower side = 0; side < SLOWERS; side++)
	{
		int64 waited = pace->waited[side];

		pacer->shares[side] +=
			weight * ((double) (waited - pacer->waited[side]) / seconds - pacer->shares[side]);
		pacer->waited[side] = waited;
	}
	for (Slower side = 0; side < SLOWERS; side++)
		slower = pacer->shares[side] > pacer->shares[slower] ? side : slower;
	pacer->sampled = now;
	pacer->done = done;
	pacer->left = left;

	pace->bytes_per_second = (int64) Max(pacer->rate, 0);
	pace->seconds_left = pacer->closing * FARTHEST_SECONDS > (double) left
							 ? (int64) ((double) left / pacer->closing)
							 : -1;
	pace->slower = (int) slower;
	pace->active = !first;
}

static json_t *
pace_to_json(const Pace *pace)
{
	int64 left = pace->seconds_left;

	return json_pack("{sI so ss}", "bytes_per_second", (json_int_t) pace->bytes_per_second,
					 "seconds_left", left >= 0 ? json_integer(left) : json_null(), "slower",
					 slower_name((Slower) pace->slower));
}

json_t *
paces_to_json(const Pace paces[WORKS])
{
	json_t *object = json_object();

	for (Work work = 0; work < WORKS; work++)
		json_object_set_new(object, work_name(work),
							paces[work].active ? pace_to_json(&paces[work]) : json_null());
	return object;
}

PaceText
pace_describe(const json_t *pace)
{
	const char *slower = field_text(pace, "slower");
	int64 seconds = field_number(pace, "seconds_left");
	char left[48] = "no end in sight";
	PaceText out;

	if (json_is_integer(json_object_get(pace, "seconds_left")))
	{
		if (seconds < 120)
			snprintf(left, sizeof(left), "%d s left", (int) seconds);
		else if (seconds < 7200)
			snprintf(left, sizeof(left), "%d min left", (int) (seconds / 60));
		else
			snprintf(left, sizeof(left), "%d h %d min left", (int) (seconds / 3600),
					 (int) (seconds / 60 % 60));
	}
	snprintf(out.text, sizeof(out.text),
			 strcmp(slower, slower_name(SLOWER_LIMIT)) == 0 ? "%s/s, %s; --%s holds it back"
															: "%s/s, %s; the %s is the slower",
			 text_size(field_number(pace, "bytes_per_second")).text, left, slower);
	return out;
}

PaceText
pace_text(const Pace *pace)
{
	json_auto_t *json = pace_to_json(pace);

	return pace_describe(json);
}

bool
throttle_wait(Throttle *throttle, int64 bytes, const atomic_bool *abort, Error *error)
{
	int_fast64_t before = throttle->free_at;
	int64 due;

	if (throttle->bytes_per_second == 0)
		return true;
	do
		due = Max(before, clock_steady() - BURST_MICROS) +
			  (int64) ((double) bytes * MICROS_PER_SECOND / (double) throttle->bytes_per_second);
	while (!atomic_compare_exchange_weak(&throttle->free_at, &before, due));
	for (int64 rest; (rest = (due - clock_steady()) / MICROS_PER_MS) > 0;)
	{
		if (abort != NULL && *abort)
			return interrupt_error(error);
		if (!interrupt_sleep((int) Min(rest, LONGEST_SLEEP_MS), error))
			return false;
	}
	return true;
}
