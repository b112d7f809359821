package telemetry

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/writ-sandbox/writ/internal/control/access"
	"github.com/writ-sandbox/writ/internal/control/store"
)

// MediaType is that of Scrape.
const MediaType = "text/plain; version=0.0.4; charset=utf-8"

// Scrape writes the metrics. A tenant other than the operator's sees only its own.
func (t *Telemetry) Scrape(caller access.Caller, to io.Writer) error {
	families, err := t.registry.Gather()
	isOwn := func(label *dto.LabelPair) bool {
		return label.GetName() == tenantLabel && label.GetValue() == caller.Tenant
	}
	for _, family := range families {
		if caller.Tenant != access.DefaultTenant {
			family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return !slices.ContainsFunc(m.GetLabel(), isOwn) })
		}
		if err == nil && len(family.GetMetric()) > 0 {
			_, err = expfmt.MetricFamilyToText(to, family)
		}
	}
	return err
}

// census reads what is in the database at each scrape, so every replica says the same.
type census struct{ store *store.Store }

var (
	databaseUp    = prometheus.NewDesc("database_up", "Whether the database could be read.", nil, nil)
	poolSandboxes = prometheus.NewDesc("pool_sandboxes", "Sandboxes that workers have booted ahead of need.", nil, nil)
	counted       = map[string]*prometheus.Desc{
		"sandboxes": prometheus.NewDesc("sandboxes", "Sandboxes that have not ended.", []string{"state", tenantLabel}, nil),
		"steps":     prometheus.NewDesc("steps", "Steps that are open, or wait for a decision.", []string{"state", tenantLabel}, nil),
		"workers":   prometheus.NewDesc("workers", "Workers, pods and gates. One that is ready or restarting may hold a lease.", []string{"state"}, nil),
		"pool_pods": prometheus.NewDesc("pool_pods", "Pods that wait for a sandbox.", []string{"state"}, nil),
	}
)

func (census) Describe(to chan<- *prometheus.Desc) {
	for _, description := range append(slices.Collect(maps.Values(counted)), databaseUp, poolSandboxes) {
		to <- description
	}
}

func (c census) Collect(to chan<- prometheus.Metric) {
	counts, err := c.store.Census(context.Background())
	up := 1.0
	if err != nil {
		up = 0
	}
	to <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, up)
	if pooled, err := c.store.Pooled(context.Background()); err == nil {
		to <- prometheus.MustNewConstMetric(poolSandboxes, prometheus.GaugeValue, float64(pooled))
	}
	for _, count := range counts {
		labels := []string{count.State}
		if count.Kind == "sandboxes" || count.Kind == "steps" {
			labels = append(labels, count.Tenant)
		}
		to <- prometheus.MustNewConstMetric(counted[count.Kind], prometheus.GaugeValue, float64(count.Number), labels...)
	}
}
