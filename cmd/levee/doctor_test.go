package main

import (
	"strings"
	"testing"

	"github.com/leveecache/levee/cmd/levee/internal/doctor"
	"github.com/leveecache/levee/internal/managed"
	"github.com/leveecache/levee/internal/testenv"
)

// examine returns the last check of each name.
func examine(t *testing.T, url string, code int) map[string]doctor.Check {
	t.Helper()
	checks := map[string]doctor.Check{}
	for _, c := range decode[doctor.Report](execute(t, "", "doctor", "--json", "--redis", url).expect(code)).Checks {
		if checks[c.Name] = c; (c.Status == doctor.OK) != (c.Fix == "") {
			t.Errorf("a fix belongs to each trouble and no other check: %+v", c)
		}
	}
	return checks
}

func TestDoctorJudgesTheEvictionPolicy(t *testing.T) {
	redis := testenv.NewRedis(t, testenv.RedisOptions{})
	t.Setenv("LEVEE_REDIS_URL", redis.URL())
	execute(t, "", "doctor").expect(exitOK, "warning  eviction    no maxmemory", "Fix:", "ok       pub/sub")
	const kept, atRisk = "journals are never evicted", "values that have tags are reloaded"
	for policy, want := range map[string]doctor.Check{
		"noeviction":      {Status: doctor.Warning, Detail: "each instance loads for itself"},
		"volatile-lru":    {Status: doctor.OK, Detail: kept},
		"volatile-lfu":    {Status: doctor.OK, Detail: kept},
		"volatile-random": {Status: doctor.OK, Detail: kept},
		"volatile-ttl":    {Status: doctor.OK, Detail: kept},
		"allkeys-lru":     {Status: doctor.OK, Detail: atRisk},
		"allkeys-lfu":     {Status: doctor.Warning, Detail: atRisk},
		"allkeys-random":  {Status: doctor.Warning, Detail: atRisk},
	} {
		_, err := redis.Do("CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", policy)
		testenv.Check(t, err)
		if c := examine(t, redis.URL(), exitOK)["eviction"]; c.Status != want.Status || !strings.Contains(c.Detail, policy) || !strings.Contains(c.Detail, want.Detail) {
			t.Errorf("%s: %+v", policy, c)
		}
	}
}

func TestDoctorAsksEachMasterOfACluster(t *testing.T) {
	cluster := sites.Cluster(t)
	want := []string{"the 3 masters agree"}
	for i, node := range cluster.Nodes() {
		policy := []string{"allkeys-lru", "allkeys-lfu", "volatile-lru"}[i]
		_, err := node.Do("CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", policy)
		testenv.Check(t, err)
		want = append(want, node.Addr()+": "+policy)
	}
	execute(t, "", "doctor", "--redis", cluster.URL()).expect(exitOK, want...)
}

func TestDoctorsFixGrantsTheRightsThatAreMissing(t *testing.T) {
	redis := sites.Redis(t)
	for user, c := range map[string]struct {
		rules  string
		failed []string // in turn
	}{
		"nothing":    {"resetchannels -@all", []string{"scripts", "rights", "rights"}},
		"nochannels": {"~* resetchannels +@all -info", []string{"rights"}},
		"others":     {"~other:* &* +@all -info", []string{"rights"}},
		"nozadd":     {"~* &* +@all -zadd -info", []string{"rights"}},
	} {
		_, err := redis.Do(strings.Fields("ACL SETUSER " + user + " reset on >secret " + c.rules)...)
		testenv.Check(t, err)
		url := "redis://" + user + ":secret@" + redis.Addr()
		for _, check := range c.failed {
			_, fix, ok := strings.Cut(examine(t, url, exitFailure)[check].Fix, "ACL SETUSER USER")
			if !ok {
				t.Fatalf("%s: %s has no ACL fix", user, check)
			}
			_, err = redis.Do(strings.Fields("ACL SETUSER " + user + fix)...)
			testenv.Check(t, err)
		}
		if c := examine(t, url, exitOK)["eviction"]; c.Status != doctor.Unknown {
			t.Errorf("%s may not run INFO, but got %+v", user, c)
		}
		_, err = redis.Do("ZADD", "levee:product#tags", "0", "1 0 1") // so that the cache is known
		testenv.Check(t, err)
		execute(t, "", "invalidate", "product", "1", "--tag", "a", "--redis", url).expect(exitOK)
	}
}

func TestDoctorSaysWhyRedisCannotBeUsed(t *testing.T) {
	execute(t, "", "doctor", "--redis", "redis://"+hangUpAddr(t)).expect(exitFailure, "failed   connection", "check the host")
	master := sites.Redis(t)
	execute(t, "", "doctor", "--redis", "redis://nobody:wrong@"+master.Addr()).expect(exitFailure, "WRONGPASS", "user and password")

	private := testenv.NewRedis(t, testenv.RedisOptions{TLS: true})
	execute(t, "", "doctor", "--redis", private.URL()).expect(exitFailure, "private CA")

	replica := testenv.NewRedis(t, testenv.RedisOptions{})
	testenv.Check(t, replica.ReplicaOf(master))
	execute(t, "", "doctor", "--redis", replica.URL()).expect(exitFailure, "this is a replica")
}

func TestDoctorSaysHowItReadsBehindAProxy(t *testing.T) {
	for want, url := range map[string]string{
		"MGET is answered by the master": sites.Redis(t).URL(),
		"answered by a replica":          testenv.NewSplit(t).URL(),
		"shards behind this endpoint":    testenv.NewSharded(t, managed.ShardedOptions{}).URL(),
	} {
		if c := examine(t, url, exitOK)["reads"]; c.Status != doctor.OK || !strings.Contains(c.Detail, want) {
			t.Errorf("got %+v, want a mention of %q", c, want)
		}
	}
}

func TestDoctorSaysWhatIsWrongWithAShardedEndpoint(t *testing.T) {
	endpoint := testenv.NewSharded(t, managed.ShardedOptions{PublishStaysOnShard: true})
	execute(t, "", "doctor", "--redis", endpoint.URL(), "--timeout", "1s").expect(exitFailure, "failed   pub/sub", "PUBLISH reaches every shard")
	endpoint.Refuse(func(name string) string {
		return map[string]string{"SUBSCRIBE": "ERR unsupported command 'subscribe'"}[name]
	})
	execute(t, "", "doctor", "--redis", endpoint.URL()).expect(exitFailure, "'subscribe'", "that has the command")

	for dead := range 3 {
		endpoint = testenv.NewSharded(t, managed.ShardedOptions{})
		endpoint.Nodes()[dead].Kill()
		execute(t, "", "doctor", "--redis", endpoint.URL()).expect(exitFailure, "failed   master", "backend is unavailable")
	}
}

func TestDoctorNamesTwemproxy(t *testing.T) {
	execute(t, "", "doctor", "--redis", testenv.NewTwemproxy(t, sites.Redis(t))).expect(exitFailure, "failed   connection", "twemproxy")
}

func TestDoctorSaysThatAClientCertificateIsRequired(t *testing.T) {
	server := testenv.NewRedis(t, testenv.RedisOptions{TLS: true, Config: []string{"tls-auth-clients yes"}})
	execute(t, "", "doctor", "--redis", server.URL()+"?skip_verify").expect(exitFailure, "wants a client certificate")
}
