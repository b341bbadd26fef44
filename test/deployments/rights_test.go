package deployments

import (
	"errors"
	"strings"
	"testing"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

// firstRights are those that the manual of the first version gave. Services that
// have them must be able to upgrade, so this never changes.
const firstRights = "~levee:* &levee:* +eval +evalsha +mget +set +setrange +getrange +del +unlink +pttl +pexpire +scan " +
	"+zadd +zrem +zcard +zscore +zrange +zrangebyscore +zremrangebyrank " +
	"+time +publish +subscribe +ping +select +cluster|slots +cluster|nodes +asking"

// grant makes a user on each server, and returns the URL with its login.
func grant(t *testing.T, url string, servers ...*testenv.Redis) string {
	for _, server := range servers {
		do(t, server, "ACL SETUSER app on >"+password+" resetchannels "+firstRights)
	}
	return strings.Replace(url, "://", "://app:"+password+"@", 1)
}

func TestTheRightsOfTheFirstVersionAreEnough(t *testing.T) {
	t.Parallel()
	server, cluster := testenv.NewRedis(t, testenv.RedisOptions{}), steadyCluster(t)
	for _, site := range []fleettest.Site{fleettest.StandaloneSite(server), fleettest.ClusterSite(cluster)} {
		fleet := fleettest.New(t, grant(t, site.URL, site.Masters...), levee.ClientOptions{Prefix: "levee"})
		a, b := fleet.Client(), fleet.Client()
		if len(site.Masters) > 1 {
			migration, err := cluster.BeginMigration("levee:shared:1")
			testenv.Check(t, errors.Join(err, cluster.Reshard("levee:shared:2")))
			defer func() { testenv.Check(t, migration.Finish()) }()
		}
		worksAsAFleet(t, a, b)
		if refused := site.DoAll(t, "ACL", "LOG"); len(refused) > 0 {
			t.Errorf("Redis refused: %v", refused)
		}
	}
}

func TestOpenNoticesARightThatOnlyOneMasterLacks(t *testing.T) {
	t.Parallel()
	cluster := steadyCluster(t)
	url := grant(t, cluster.URL(), cluster.Nodes()...)
	for _, master := range cluster.Nodes() {
		for _, command := range []string{"zadd", "mget", "scan"} {
			do(t, master, "ACL SETUSER app -"+command)
			refuses(t, opening(t, url, nil), master.Addr())
			do(t, master, "ACL SETUSER app +"+command)
		}
	}
}
