package conn

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
)

func TestBadURLIsRefusedWithoutShowingThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"":                                         "must begin with",
		"localhost:6379":                           "must begin with",
		"app:hunter2@localhost":                    "must begin with",
		"http://:hunter2@localhost":                "scheme",
		"redis://:hunter2@localhost:port":          "port",
		"redis://:hunter2%zz@localhost":            "percent-encode",
		"redis://:hunter2/x@localhost":             "percent-encode",
		"redis://:1/hunter2@localhost":             "database number",
		"redis://:1/x/hunter2@localhost":           "path",
		"redis://:1#hunter2@localhost":             "percent-encode",
		"redis://:1?hunter2@localhost":             "percent-encode",
		"redis://:hunter2@localhost/-1":            "negative",
		"redis://:hunter2@localhost?db=%zz":        "query",
		"redis://:hunter2@localhost?dial_timeout=": "dial timeout",
		"unix://:hunter2@redis.sock":               "absolute path",

		"redis://:hunter2@localhost?ssl=true":                     `unknown parameter "ssl"`,
		"redis://localhost?password=hunter2":                      `unknown parameter "password"`,
		"redis://localhost?sentinel_password=a&hunter2":           "unknown parameter",
		"redis://:hunter2@localhost?skip_verify=true":             "rediss://",
		"rediss://:hunter2@localhost?skip_verify=maybe":           "true or false",
		"redis://:hunter2@localhost?protocol=4":                   "2 or 3",
		"redis://:hunter2@localhost:1,localhost:2":                "addr=",
		"redis://:hunter2@localhost,localhost":                    "addr=",
		"redis://:hunter2@localhost?addr=localhost:1,localhost:2": "repeat",
		"redis://:hunter2@localhost:99999":                        "65535",
		"redis://:hunter2@localhost?addr=localhost:0":             "65535",
	} {
		_, err := Open(url, Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want a mention of %q", url, err, want)
		}
	}
}

func TestEachFormOfURLIsRead(t *testing.T) {
	describe := func(cfg *config) string {
		user, password, _ := cfg.data.credentials(t.Context())
		text := fmt.Sprintf("%s %v %s:%s db%d", cfg.network, cfg.seeds, user, password, cfg.data.db)
		if cfg.tls != nil {
			text += fmt.Sprint(" tls verify=", !cfg.tls.InsecureSkipVerify)
		}
		if cfg.masterSet != "" {
			user, password, _ = cfg.sentinel.credentials(t.Context())
			text += fmt.Sprintf(" %s %s:%s db%d", cfg.masterSet, user, password, cfg.sentinel.db)
		}
		return text
	}
	for url, want := range map[string]string{
		"redis://u:p%40@h:1/2":                "tcp [h:1] u:p@ db2",
		"redis://":                            "tcp [localhost:6379] : db0",
		"valkey://[::1]/?db=3&protocol=2":     "tcp [[::1]:6379] : db3",
		"rediss://h":                          "tcp [h:6379] : db0 tls verify=true",
		"valkeys://h?skip_verify":             "tcp [h:6379] : db0 tls verify=false",
		"rediss://h?skip_verify=false":        "tcp [h:6379] : db0 tls verify=true",
		"unix://:p@/run/redis.sock?db=4":      "unix [/run/redis.sock] :p db4",
		"redis://h:1?addr=g:2&addr=:3&addr=f": "tcp [h:1 g:2 h:3 f:6379] : db0",

		"redis://u:p@h:1/5?master_set=m&addr=g:2":                              "tcp [h:1 g:2] u:p db5 m u:p db0",
		"redis://u:p@h:1?master_set=m&sentinel_password=":                      "tcp [h:1] u:p db0 m : db0",
		"redis://u:p@h:1?master_set=m&sentinel_username=v&sentinel_password=q": "tcp [h:1] u:p db0 m v:q db0",
	} {
		if cfg, err := parseURL(url, Options{}); err != nil {
			t.Errorf("%s: %v", url, err)
		} else if got := describe(cfg); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
	cfg, err := parseURL("rediss://h?skip_verify&dial_timeout=3s&write_timeout=1m&client_name=shop", Options{TLS: &tls.Config{}})
	if err != nil || fmt.Sprint(cfg.tls.InsecureSkipVerify, cfg.dialTimeout, cfg.replyTimeout, " ", cfg.clientName) != "false 3s 1m0s shop" {
		t.Errorf("got %+v, %v", cfg, err)
	}
}
