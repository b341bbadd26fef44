// The rules that say, from the snapshots so far, what is wrong with an instance.

import { cachesOf, earlier, growth, total } from "./rates.js";

// Failures come in bursts, so a warning stays for this many seconds after its cause.
const hold = 15;
const slowSeconds = 3;
// Callers that go away count as errors too, so a few errors alone are no alarm.
const fewErrors = 3;
const errorShare = 0.01;

// A cache has a slow load if fewer have ended by now than had begun slowSeconds ago.
function hasSlowLoad(history, now, name) {
  const before = earlier(history, now, slowSeconds);
  return now.Seconds - before.Seconds >= slowSeconds && total(now, name, (c) => c.LoadTimes.Count) < total(before, name, (c) => c.Loads);
}

// A burst can take every slot for a moment, so they must be taken at two polls in a row.
const slotsStayFull = (history, now) => [earlier(history, now, 0.5), now].every((s) => s.MaxLoads > 0 && s.LoadsRunning >= s.MaxLoads);

function conditionsOf(history, recent, { Name: name, BreakerOpen: open }) {
  const now = history.at(-1);
  const grown = growth(earlier(history, now, hold), now, name);
  const slow = recent.some((snapshot) => hasSlowLoad(history, snapshot, name));
  // Only a load can close a breaker, so an open one says nothing once loads have stopped.
  const failing = open && (slow || grown.LoadErrors + grown.RefusedLoads > 0);
  return {
    name, slow, failing,
    untested: open && !failing,
    shedding: grown.Shed > 0,
    loadErrors: grown.LoadErrors > 0,
    readErrors: grown.failures >= Math.max(fewErrors, errorShare * grown.answers),
  };
}

// findings lists what is wrong at the last snapshot of history, the worst first. Each
// has a title, a tone, a detail, and the names of the caches that it concerns.
export function findings(history) {
  const now = history.at(-1);
  const recent = history.filter((s) => s.Instance === now.Instance && s.Seconds > now.Seconds - hold);
  const conditions = cachesOf(now).map((cache) => conditionsOf(history, recent, cache));
  const ofInstance = (holds, title, tone, detail) => (holds ? [{ title, tone, detail, caches: [] }] : []);
  const ofCaches = (condition, title, tone, detail) => {
    const caches = conditions.filter((c) => c[condition]).map((c) => c.name);
    return caches.length > 0 ? [{ title, tone, detail, caches }] : [];
  };
  const lately = `in the last ${hold} s`;
  return [
    ...ofCaches("failing", "Database failing", "bad", "Queries keep failing, so the breaker lets only probes through."),
    ...ofCaches("shedding", "Shedding load", "bad", `Reads were refused ${lately}, to protect the database.`),
    ...ofInstance(recent.some((s) => s.Fleet?.Limiting), "Database overloaded", "warn", `It was slow and backed up ${lately}, so the fleet limited its queries.`),
    ...ofInstance(now.Degraded, "Redis degraded", "warn", "Some or all of Redis is out of use, so this instance loads for itself."),
    ...ofCaches("slow", "Database slow", "warn", `A query had run for over ${slowSeconds} s ${lately}.`),
    ...ofInstance(recent.some((s) => slotsStayFull(history, s)), "Load slots full", "warn", `Every slot was taken ${lately}, so misses had to wait.`),
    ...ofCaches("readErrors", "Reads failing", "warn", `Callers got errors ${lately}.`),
    ...ofCaches("loadErrors", "Queries failing", "warn", `A query failed ${lately}.`),
    ...ofInstance(!now.Degraded && now.Nodes?.length > 0 && !now.Subscribed, "Invalidations not heard", "warn", "The local tier can be behind by up to Local.MaxAge."),
    ...ofCaches("untested", "No recent queries", "", "A breaker is open from an earlier failure. The next query that succeeds closes it."),
  ];
}

// isBalanced reports whether an instance has answered again after another, which a
// restart cannot explain.
export function isBalanced(history) {
  const turns = history.map((s) => s.Instance).filter(Boolean).filter((id, i, ids) => id !== ids[i - 1]);
  return new Set(turns).size < turns.length;
}
