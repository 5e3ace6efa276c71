package tracing

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

// exporter posts spans as OTLP/HTTP. OpenTelemetry's own would link gRPC and
// its generated types into every server, traced or not.
type exporter struct {
	settings
	url       string
	transport *http.Transport
	log       *slog.Logger
	complain  rate.Sometimes
	life      context.Context
	giveUp    context.CancelFunc
}

func newExporter(to string, log *slog.Logger) (*exporter, error) {
	s, err := readSettings(to)
	if err != nil {
		return nil, err
	}
	e := &exporter{
		settings: s, url: to, log: log, complain: rate.Sometimes{Interval: time.Minute},
		transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, IdleConnTimeout: time.Minute},
	}
	e.life, e.giveUp = context.WithCancel(context.Background())
	return e, nil
}

// ExportSpans drops what the collector does not take. An error returned would go
// to OpenTelemetry's global handler, which is the host program's.
func (e *exporter) ExportSpans(_ context.Context, spans []sdk.ReadOnlySpan) error {
	if err := e.post(encode(spans)); err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the URL may hold a key
		}
		e.complain.Do(func() { e.log.Warn("spans were dropped, because the collector did not take them", "cause", err) })
	}
	return nil
}

func (e *exporter) post(body []byte) error {
	if e.gzip {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = w.Write(body) // a buffer takes everything
		_ = w.Close()
		body = zipped.Bytes()
	}
	ctx, cancel := context.WithTimeout(e.life, e.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = e.header.Clone()
	// A redirect would take the headers, which hold keys, to somewhere else.
	client := http.Client{Transport: e.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is kept
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.giveUp()
	e.transport.CloseIdleConnections()
	return nil
}
