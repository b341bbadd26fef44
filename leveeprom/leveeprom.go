// Package leveeprom exports a levee client's statistics to Prometheus. No label
// holds a key, so the number of series depends only on the caches and nodes.
package leveeprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/metrics"
)

// NewCollector returns a collector that calls [levee.Client.Stats] once in each
// scrape, and so also finds caches that are made later. To register several
// clients, give each a label with [prometheus.WrapRegistererWith].
func NewCollector(client *levee.Client) prometheus.Collector {
	c := &collector{client: client}
	for _, m := range metrics.All {
		c.addMetric(m)
	}
	c.addHistogram(metrics.WaitDuration)
	c.addHistogram(metrics.LoadDuration)
	return c
}

type collector struct {
	client   *levee.Client
	families []family
}

type family struct {
	desc    *prometheus.Desc
	collect func(*levee.ClientStats, chan<- prometheus.Metric)
}

func (c *collector) addMetric(m metrics.Metric) {
	name, kind := nameOf(m.Name, m.Unit), prometheus.GaugeValue
	if m.Kind == metrics.Counter {
		name, kind = name+"_total", prometheus.CounterValue
	}
	desc := prometheus.NewDesc(name, m.Help, m.Labels, nil)
	c.families = append(c.families, family{desc, func(stats *levee.ClientStats, out chan<- prometheus.Metric) {
		m.Read(stats, func(value int64, labels ...string) {
			out <- prometheus.MustNewConstMetric(desc, kind, m.Value(value), labels...)
		})
	}})
}

func (c *collector) addHistogram(m metrics.Histogram) {
	desc := prometheus.NewDesc(nameOf(m.Name, metrics.Seconds), m.Help, []string{metrics.CacheLabel}, nil)
	c.families = append(c.families, family{desc, func(stats *levee.ClientStats, out chan<- prometheus.Metric) {
		for _, cache := range stats.Caches {
			h, buckets := m.Read(&cache), map[float64]uint64{}
			for _, b := range h.Buckets {
				buckets[b.UpTo.Seconds()] = b.Count
			}
			out <- prometheus.MustNewConstHistogram(desc, h.Count, h.Seconds, buckets, metrics.CacheName(cache.Name))
		}
	}})
}

var unitSuffixes = map[string]string{metrics.Bytes: "_bytes", metrics.Seconds: "_seconds"}

func nameOf(dotted, unit string) string {
	return strings.ReplaceAll(dotted, ".", "_") + unitSuffixes[unit]
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.families {
		out <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	stats := c.client.Stats()
	for _, f := range c.families {
		f.collect(&stats, out)
	}
}
