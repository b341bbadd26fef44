// Package deployments tests levee on the kinds of Redis that people run: damaged
// Clusters, the proxies of managed services, and endpoints that it must refuse.
package deployments
