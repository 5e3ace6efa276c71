package eventgrid

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/jsonfile"
)

// properties is a subscription in Azure's JSON, which is also how it is stored.
// A pointer tells zero, which is refused, from nothing, which takes the default.
type properties struct {
	Destination *destination `json:"destination,omitempty"`
	Filter      event.Filter `json:"filter,omitzero"`
	Schema      event.Schema `json:"eventDeliverySchema,omitempty"`
	RetryPolicy retryPolicy  `json:"retryPolicy,omitzero"`
	DeadLetter  *deadLetters `json:"deadLetterDestination,omitempty"`
	Labels      []string     `json:"labels,omitempty"`
	Expires     *time.Time   `json:"expirationTimeUtc,omitempty"`

	// These two are a namespace topic's, in place of the first two.
	Pull       *pullDelivery         `json:"deliveryConfiguration,omitempty"`
	PullFilter event.NamespaceFilter `json:"filtersConfiguration,omitzero"`
}

type destination struct {
	Type     string `json:"endpointType"`
	endpoint `json:"properties"`
}

type endpoint struct {
	URL        string      `json:"endpointUrl,omitempty"`
	MaxEvents  *int        `json:"maxEventsPerBatch,omitempty"`
	Kilobytes  *int        `json:"preferredBatchSizeInKilobytes,omitempty"`
	Tenant     string      `json:"azureActiveDirectoryTenantId,omitempty"`
	Audience   string      `json:"azureActiveDirectoryApplicationIdOrUri,omitempty"`
	ResourceID string      `json:"resourceId,omitempty"`
	Attributes []attribute `json:"deliveryAttributeMappings,omitempty"`
	BaseURL    string      `json:"endpointBaseUrl,omitempty"` // Azure shows it, and ignores it when it is given

	Lane string `json:"lane,omitempty"` // of an [Inbox], whose depot is ResourceID
}

type attribute struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	Properties struct {
		Value       string `json:"value,omitempty"`
		IsSecret    bool   `json:"isSecret,omitempty"`
		SourceField string `json:"sourceField,omitempty"`
	} `json:"properties"`
}

type retryPolicy struct {
	MaxAttempts *int     `json:"maxDeliveryAttempts,omitempty"`
	Minutes     *int     `json:"eventTimeToLiveInMinutes,omitempty"`
	Schedule    []string `json:"schedule,omitempty"` // ours
}

type deadLetters struct {
	Type       string `json:"endpointType"`
	Properties struct {
		ResourceID string `json:"resourceId,omitempty"`
		Container  string `json:"blobContainerName,omitempty"`

		// These are ours. Azure finds the account from the resource id.
		ConnectionString string `json:"connectionString,omitempty"`
		Path             string `json:"path,omitempty"`
	} `json:"properties"`
}

type pullDelivery struct {
	Mode  string `json:"deliveryMode"`
	Queue struct {
		LockSeconds      *int          `json:"receiveLockDurationInSeconds,omitempty"`
		MaxDeliveryCount *int          `json:"maxDeliveryCount,omitempty"`
		TimeToLive       string        `json:"eventTimeToLive,omitempty"`
		DeadLetter       *withIdentity `json:"deadLetterDestinationWithResourceIdentity,omitempty"`
	} `json:"queue"`
}

// withIdentity is how Azure is told to use a managed identity. Here the server needs none.
type withIdentity struct {
	Identity    json.RawMessage `json:"identity,omitempty"`
	Destination *destination    `json:"destination,omitempty"`
	DeadLetter  *deadLetters    `json:"deadLetterDestination,omitempty"`
}

const maxPropertiesSize = 128 << 10

// readProperties takes what a user has written, and refuses what it does not know.
func readProperties(text []byte) (properties, error) {
	var given struct {
		properties
		Delivery    *withIdentity `json:"deliveryWithResourceIdentity"`
		DeadLetters *withIdentity `json:"deadLetterWithResourceIdentity"`

		Topic, ProvisioningState json.RawMessage // Azure's answers have them
	}
	if len(text) > maxPropertiesSize {
		return properties{}, invalid("properties", "they are over %d KiB: shorten them", maxPropertiesSize>>10)
	} else if len(bytes.TrimSpace(text)) == 0 {
		return properties{}, nil
	}
	if err := refuseOtherEndpoints(text); err != nil {
		return properties{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&given); err != nil {
		return properties{}, misread(err)
	} else if decoder.More() {
		return properties{}, misread(errors.New("something follows it"))
	}
	p := given.properties
	// An empty list is not stored, and must not make properties differ from those that are.
	p.Filter.IncludedEventTypes, p.Filter.AdvancedFilters = orNil(p.Filter.IncludedEventTypes), orNil(p.Filter.AdvancedFilters)
	p.PullFilter.IncludedEventTypes, p.PullFilter.Filters = orNil(p.PullFilter.IncludedEventTypes), orNil(p.PullFilter.Filters)
	p.RetryPolicy.Schedule = orNil(p.RetryPolicy.Schedule)
	wrapped := []*withIdentity{given.Delivery, given.DeadLetters}
	if p.Pull != nil {
		wrapped, p.Pull.Queue.DeadLetter = append(wrapped, p.Pull.Queue.DeadLetter), nil
	}
	for _, w := range wrapped {
		switch {
		case w == nil:
		case w.Destination != nil && p.Destination != nil, w.DeadLetter != nil && p.DeadLetter != nil:
			return p, invalid("properties", "a destination is given both with a resource identity and without: keep one")
		default:
			p.Destination, p.DeadLetter = cmp.Or(w.Destination, p.Destination), cmp.Or(w.DeadLetter, p.DeadLetter)
		}
	}
	return p, nil
}

func orNil[T any](list []T) []T { return append([]T(nil), list...) }

// refuseOtherEndpoints comes first, since the properties of another type would only be called unknown.
func refuseOtherEndpoints(text []byte) error {
	var head struct {
		Destination           struct{ EndpointType string }
		DeliveryConfiguration struct{ DeliveryMode string }
	}
	_ = json.Unmarshal(text, &head) // the strict reading explains what is wrong
	if mode := head.DeliveryConfiguration.DeliveryMode; mode != "" && !strings.EqualFold(mode, "Queue") {
		return invalid("deliveryConfiguration.deliveryMode", "%.60q is not supported: use Queue, or push from a custom topic", mode)
	}
	if kind := head.Destination.EndpointType; kind != "" {
		_, err := endpointType(kind)
		return err
	}
	return nil
}

func misread(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[reflect.Kind]string{reflect.String: "text", reflect.Int: "a whole number", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "an object"}
		field := strings.TrimSuffix("properties."+strings.TrimPrefix(wrong.Field, "properties."), ".")
		return invalid(field, "it cannot be this %.40s: give %s", wrong.Value, wanted[wrong.Type.Kind()])
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return invalid("properties", "%.100s is unknown in its place, or not supported: %s", name, suggest(strings.Trim(name, `"`)))
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok || strings.HasPrefix(err.Error(), "Time.") {
		return invalid("expirationTimeUtc", "it is no time: write it as 2030-01-02T15:04:05Z")
	}
	return invalid("properties", "they are no JSON object: %v", err)
}

// suggest says where a key, or the one that was probably meant, belongs.
func suggest(unknown string) string {
	var keys []string
	places := map[string][]string{}
	var walk func(t reflect.Type, at string)
	walk = func(t reflect.Type, at string) {
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice:
			walk(t.Elem(), at)
		case reflect.Struct:
			for field := range t.Fields() {
				// The last two would name a place that is no user's, and each destination twice.
				if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "lane" && field.Type != reflect.TypeFor[*withIdentity]() {
					keys, places[key] = append(keys, key), append(places[key], at+key)
					walk(field.Type, at+key+".")
				}
			}
		}
	}
	walk(reflect.TypeFor[properties](), "")
	if meant := jsonfile.Nearest(unknown, keys); meant != "" {
		return "did you mean " + strings.Join(places[meant], " or ") + "?"
	}
	return "check its spelling and what it is inside, or remove it"
}

func (p properties) json() json.RawMessage {
	text, _ := json.Marshal(p) // it was JSON
	return text
}

// Redact is [Subscription.Redacted] for what [CheckSubscription] has returned.
func Redact(stored json.RawMessage) json.RawMessage {
	var p properties
	_ = json.Unmarshal(stored, &p) // it was made from one
	return p.redacted().json()
}

// redacted leaves out what would let a reader call a webhook or a storage account.
func (p properties) redacted() properties {
	if p.Destination != nil {
		d := *p.Destination
		d.URL, d.BaseURL = "", withoutSecrets(d.URL)
		d.Attributes = append([]attribute(nil), d.Attributes...)
		for i, a := range d.Attributes {
			if a.Properties.IsSecret {
				d.Attributes[i].Properties.Value = ""
			}
		}
		p.Destination = &d
	}
	if p.DeadLetter != nil {
		d := *p.DeadLetter
		d.Properties.ConnectionString = ""
		p.DeadLetter = &d
	}
	return p
}
