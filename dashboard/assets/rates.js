// Turns snapshots of stats.json into the figures of the time between them.

const counters = ["Reads", "LocalHits", "RedisHits", "BloomRejections", "Misses", "NotCached", "Errors", "InvalidKeys", "Shed", "Loads", "LoadErrors", "RefusedLoads"];

// cachesOf returns the cache of that name, or all if name is empty.
export const cachesOf = (snapshot, name) => (snapshot.Caches ?? []).filter((cache) => !name || cache.Name === name);

export const total = (snapshot, name, pick) => cachesOf(snapshot, name).reduce((sum, cache) => sum + pick(cache), 0);

// growth returns how far each counter has risen. An invalid key is the caller's
// mistake, such as a mistyped address, and so is no failure and no answer.
export function growth(before, after, name) {
  const [from, to] = [before, after].map((snapshot) => cachesOf(snapshot, name));
  const sum = (caches, field) => caches.reduce((n, cache) => n + (cache[field] ?? 0), 0);
  const grown = Object.fromEntries(counters.map((field) => [field, sum(to, field) - sum(from, field)]));
  const failures = Math.max(0, grown.Errors - grown.InvalidKeys);
  const hits = grown.LocalHits + grown.RedisHits + grown.BloomRejections;
  return { ...grown, failures, hits, answers: hits + grown.Misses + grown.NotCached + failures };
}

const shares = (grown) => ({
  hits: grown.hits / grown.answers,
  local: grown.LocalHits / grown.answers,
  redis: grown.RedisHits / grown.answers,
  bloom: grown.BloomRejections / grown.answers,
  origin: grown.Misses / grown.answers,
});

// rates covers one cache, or all if name is empty. It gives nothing across a
// gap or a change of instance, where a difference of counts would mislead.
export function rates(before, after, name) {
  if (!before?.Instance || before.Instance !== after.Instance) return {};
  const grown = growth(before, after, name);
  const seconds = after.Seconds - before.Seconds;
  const rise = (pick) => total(after, name, pick) - total(before, name, pick);
  const quantile = (field, q) => {
    const bounds = after.Caches?.[0][field].Buckets.map((bucket) => bucket.UpTo / 1e9) ?? [];
    const counts = bounds.map((_, i) => rise((cache) => cache[field].Buckets[i].Count));
    return interpolate(bounds, counts, q * rise((cache) => cache[field].Count));
  };
  return {
    reads: grown.Reads / seconds,
    loads: grown.Loads / seconds,
    errors: grown.failures / seconds,
    ...shares(grown),
    waitMedian: quantile("WaitTimes", 0.5),
    waitTail: quantile("WaitTimes", 0.99),
    loadTail: quantile("LoadTimes", 0.99),
  };
}

// earlier returns the latest snapshot of the same instance that is at least so many
// seconds older than now, or failing that its oldest.
export function earlier(history, now, seconds) {
  const same = (snapshot) => snapshot.Instance === now.Instance;
  return history.findLast((snapshot) => same(snapshot) && snapshot.Seconds <= now.Seconds - seconds) ?? history.find(same);
}

// A ratio of a handful of answers jumps about, so light traffic gets a longer window.
const ratioWindows = [{ seconds: 10, answers: 100 }, { seconds: 20, answers: 40 }, { seconds: 60, answers: 10 }];
export const longestWindow = ratioWindows.at(-1).seconds;

// hitRatio returns the shares of the answers over the first window that has enough,
// and its seconds. If none has, they are the shares since the start, without seconds.
export function hitRatio(history, now, name) {
  if (!now.Instance) return {};
  let grown;
  for (const { seconds, answers } of ratioWindows) {
    const before = earlier(history, now, seconds);
    grown = growth(before, now, name);
    if (grown.answers >= answers) return { ...shares(grown), seconds: now.Seconds - before.Seconds };
  }
  return { ...shares(growth({}, now, name)), idle: grown.answers === 0 };
}

// interpolate estimates the duration of a rank from cumulative counts.
function interpolate(bounds, counts, rank) {
  if (rank === 0) return undefined;
  const i = counts.findIndex((n) => n >= rank);
  if (i < 0) return bounds.at(-1);
  const [low, below] = [bounds[i - 1] ?? 0, counts[i - 1] ?? 0];
  return low + ((bounds[i] - low) * (rank - below)) / (counts[i] - below);
}
