package tracing

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	prefix     = "OTEL_EXPORTER_OTLP_"
	tracesPath = "/v1/traces"
)

// URLOf returns where a collector with this base URL takes traces.
func URLOf(endpoint string) string {
	base, query, hasQuery := strings.Cut(endpoint, "?")
	base = strings.TrimSuffix(strings.TrimSuffix(base, "/"), tracesPath) + tracesPath
	if hasQuery {
		return base + "?" + query
	}
	return base
}

// URLFromEnvironment returns where OpenTelemetry's variables send traces, or nothing.
func URLFromEnvironment() string {
	exporters := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp")
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || !strings.Contains(exporters, "otlp") {
		return ""
	}
	whole, base := os.Getenv(prefix+"TRACES_ENDPOINT"), os.Getenv(prefix+"ENDPOINT")
	if whole == "" && base != "" {
		return URLOf(base)
	}
	return whole
}

// Check says why [New] would refuse to export to a URL.
func Check(url string) error {
	_, err := readSettings(url)
	return err
}

// settings are what the OTEL_EXPORTER_OTLP_* variables ask for.
type settings struct {
	header  http.Header
	timeout time.Duration
	gzip    bool
	tls     *tls.Config
}

// variable returns the setting for traces, or else the one for all signals.
func variable(suffix string) (name, value string) {
	if name = prefix + "TRACES_" + suffix; os.Getenv(name) == "" {
		name = prefix + suffix
	}
	return name, os.Getenv(name)
}

// readSettings quotes neither the URL nor a header in an error, since they may hold keys.
func readSettings(to string) (s settings, err error) {
	if u, err := url.Parse(to); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return s, errors.New("the OTLP endpoint is not an HTTP URL: write it like http://localhost:4318")
	}
	if name, value := variable("PROTOCOL"); value != "" && value != "http/protobuf" {
		return s, fmt.Errorf("%s is %q, which is not supported: use http/protobuf, usually on the collector's port 4318", name, value)
	}
	name, value := variable("TIMEOUT")
	millis, err := strconv.ParseUint(cmp.Or(value, "10000"), 10, 31)
	if s.timeout = time.Duration(millis) * time.Millisecond; err != nil || millis == 0 {
		return s, fmt.Errorf("%s is %q: give a positive number of milliseconds", name, value)
	}
	if s.header, err = readHeaders(); err != nil {
		return s, err
	}
	s.header.Set("Content-Type", "application/x-protobuf")
	switch name, value := variable("COMPRESSION"); value {
	case "", "none":
	case "gzip":
		s.gzip = true
		s.header.Set("Content-Encoding", "gzip")
	default:
		return s, fmt.Errorf("%s is %q: use gzip or none", name, value)
	}
	s.tls, err = readTLS()
	return s, err
}

func readHeaders() (http.Header, error) {
	header, token := http.Header{}, regexp.MustCompile(`^[\w.-]+$`)
	name, list := variable("HEADERS")
	for i, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		key, escaped, ok := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !ok || !token.MatchString(key) || err != nil || strings.ContainsAny(value, "\r\n\x00") {
			return nil, fmt.Errorf("header %d of %s cannot be read: write NAME=VALUE,NAME=VALUE with the values percent-encoded", i+1, name)
		}
		header.Add(key, value)
	}
	return header, nil
}

func readTLS() (*tls.Config, error) {
	config := new(tls.Config)
	if name, file := variable("CERTIFICATE"); file != "" {
		pem, err := os.ReadFile(file)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s must name a PEM file of certificates: %w", name, cmp.Or(err, errors.New("it has none")))
		}
	}
	certName, certFile := variable("CLIENT_CERTIFICATE")
	if keyName, keyFile := variable("CLIENT_KEY"); certFile != "" || keyFile != "" {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("%s and %s must name the PEM files of a certificate and its key: %w", certName, keyName, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
