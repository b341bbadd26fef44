// Turns two snapshots of stats.json into the figures of the time between them.

// rates covers one cache, or all if name is empty. It gives nothing across a
// gap or a change of instance, where a difference of counts would mislead.
export function rates(before, after, name) {
  if (!before?.Instance || before.Instance !== after.Instance) return {};
  const total = (snapshot, pick) => cachesOf(snapshot, name).reduce((sum, cache) => sum + pick(cache), 0);
  const growth = (pick) => total(after, pick) - total(before, pick);
  const rate = (field) => growth((cache) => cache[field]) / (after.Seconds - before.Seconds);
  const quantile = (field, q) => {
    const bounds = after.Caches?.[0][field].Buckets.map((bucket) => bucket.UpTo / 1e9) ?? [];
    const counts = bounds.map((_, i) => growth((cache) => cache[field].Buckets[i].Count));
    return interpolate(bounds, counts, q * growth((cache) => cache[field].Count));
  };

  const [local, redis, bloom, origin, errors] = ["LocalHits", "RedisHits", "BloomRejections", "Misses", "Errors"].map(rate);
  const answers = local + redis + bloom + origin + errors + rate("NotCached");
  return {
    reads: rate("Reads"),
    loads: rate("Loads"),
    errors,
    shed: rate("Shed"),
    hits: (local + redis + bloom) / answers,
    local: local / answers,
    redis: redis / answers,
    bloom: bloom / answers,
    origin: origin / answers,
    waitMedian: quantile("WaitTimes", 0.5),
    waitTail: quantile("WaitTimes", 0.99),
    loadTail: quantile("LoadTimes", 0.99),
  };
}

// cachesOf returns the cache of that name, or all if name is empty.
export const cachesOf = (snapshot, name) => (snapshot.Caches ?? []).filter((cache) => !name || cache.Name === name);

// interpolate estimates the duration of a rank from cumulative counts.
function interpolate(bounds, counts, rank) {
  if (rank === 0) return undefined;
  const i = counts.findIndex((n) => n >= rank);
  if (i < 0) return bounds.at(-1);
  const [low, below] = [bounds[i - 1] ?? 0, counts[i - 1] ?? 0];
  return low + ((bounds[i] - low) * (rank - below)) / (counts[i] - below);
}
