package metrics

import (
	dto "github.com/prometheus/client_model/go"

	"github.com/peeklock/peeklock/internal/insight"
)

// family is all the series of one metric.
type family struct{ dto.MetricFamily }

func newFamily(kind dto.MetricType, name, help string) *family {
	return &family{dto.MetricFamily{Name: new("peeklock_" + name), Help: &help, Type: &kind}}
}

func gauge(name, help string) *family { return newFamily(dto.MetricType_GAUGE, name, help) }
func counter(name, help string) *family {
	return newFamily(dto.MetricType_COUNTER, name+"_total", help)
}
func histogram(name, help string) *family { return newFamily(dto.MetricType_HISTOGRAM, name, help) }

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func (f *family) add(value float64, labels ...*dto.LabelPair) *family {
	m := &dto.Metric{Label: labels}
	if f.GetType() == dto.MetricType_COUNTER {
		m.Counter = &dto.Counter{Value: &value}
	} else {
		m.Gauge = &dto.Gauge{Value: &value}
	}
	f.Metric = append(f.Metric, m)
	return f
}

func (f *family) addHistogram(h *insight.Histogram, labels ...*dto.LabelPair) *family {
	buckets, count := make([]*dto.Bucket, len(insight.Bounds)), uint64(0)
	for i, bound := range insight.Bounds {
		count += h.Counts[i]
		buckets[i] = &dto.Bucket{UpperBound: new(bound.Seconds()), CumulativeCount: new(count)}
	}
	count += h.Counts[len(insight.Bounds)]
	f.Metric = append(f.Metric, &dto.Metric{Label: labels, Histogram: &dto.Histogram{Bucket: buckets, SampleCount: &count, SampleSum: &h.Seconds}})
	return f
}
