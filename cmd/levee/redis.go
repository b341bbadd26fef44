package main

import (
	"errors"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/cmd/levee/internal/server"
)

// redisFlags say where the operator's commands find a fleet.
type redisFlags struct {
	Redis   string        `env:"LEVEE_REDIS_URL" placeholder:"URL" help:"The URL that the service opens: standalone, TLS, unix socket, Cluster or Sentinel."`
	Prefix  string        `env:"LEVEE_PREFIX" default:"levee" help:"The service's ClientOptions.Prefix."`
	Timeout time.Duration `default:"5s" help:"Longest wait for an answer from Redis."`
}

func (f redisFlags) validate() error {
	switch {
	case f.Redis == "":
		return errors.New("give the Redis URL with --redis or in LEVEE_REDIS_URL")
	case f.Redis == "memory://":
		return errors.New("a memory:// cache lives inside its process, where no command can reach it")
	case f.Prefix == "":
		return errors.New("--prefix is empty")
	case f.Timeout <= 0:
		return errors.New("--timeout must be positive")
	}
	// The library knows what a prefix may be.
	client, err := levee.Open("memory://", f.clientOptions())
	if err != nil {
		return err
	}
	return client.Close()
}

func (f redisFlags) target() server.Target {
	return server.Target{URL: f.Redis, Prefix: f.Prefix, Timeout: f.Timeout}
}

func (f redisFlags) clientOptions() levee.ClientOptions {
	return levee.ClientOptions{Prefix: f.Prefix, RedisTimeout: f.Timeout, Logger: server.Quiet}
}
