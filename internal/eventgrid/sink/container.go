package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"

	"github.com/peeklock/peeklock/internal/outbound"
)

// The account and key of Azurite, which its documentation publishes.
const developmentStorage = "AccountName=devstoreaccount1;" +
	"AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==;" +
	"BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1"

// apiVersion is old enough for Azurite, which refuses versions newer than itself.
const apiVersion = "2021-12-02"

var containerName = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9])+$`)

// Container is a sink in Azure Blob Storage or Azurite.
type Container struct {
	client *container.Client
	url    *url.URL
}

// NewContainer checks an address, and calls nobody. The address is a storage
// account's connection string or SAS URL, with a container's name; or a
// container's SAS URL, with none. Only the credential in it is ever used.
func NewContainer(address, name string, calls *outbound.Client) (*Container, error) {
	address = strings.TrimSpace(address)
	isURL := strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
	if (name != "" || !isURL) && (len(name) < 3 || len(name) > 63 || !containerName.MatchString(name)) {
		return nil, fmt.Errorf("%.80q is not a container's name: use 3 to 63 lower-case letters and digits, with single hyphens between", name)
	}
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       calls.Transport(outbound.Limits{}),
		Retry:           policy.RetryOptions{MaxRetries: -1}, // the caller retries, on the broker's clock
		PerCallPolicies: []policy.Policy{pinVersion{}},
	}}
	open := fromConnectionString
	if isURL {
		open = fromURL
	}
	client, err := open(address, name, options)
	if err != nil {
		return nil, err
	}
	if err := calls.Check(client.URL()); err != nil {
		return nil, err
	}
	u, _ := url.Parse(client.URL()) // Check has parsed it too
	u.User, u.RawQuery = nil, ""
	return &Container{client, u}, nil
}

// Neither of these passes on the SDK's errors, which may quote the address.

func fromConnectionString(address, name string, options *container.ClientOptions) (*container.Client, error) {
	if strings.EqualFold(strings.TrimSuffix(address, ";"), "UseDevelopmentStorage=true") {
		address = developmentStorage
	}
	client, err := container.NewClientFromConnectionString(address, name, options)
	if err != nil {
		return nil, errors.New("the storage connection string needs AccountName with a base64 AccountKey, or BlobEndpoint with SharedAccessSignature, or only UseDevelopmentStorage=true")
	}
	return client, nil
}

func fromURL(address, name string, options *container.ClientOptions) (*container.Client, error) {
	u, err := url.Parse(address)
	if err != nil || !u.Query().Has("sig") {
		return nil, errors.New("the storage URL must carry a shared access signature: managed identities are not supported")
	}
	if u.Path = strings.TrimSuffix(u.Path, "/"); name != "" && !strings.HasSuffix(u.Path, "/"+name) {
		u.Path += "/" + name
	}
	if u.Path == "" {
		return nil, errors.New("the storage URL names no container: add it to the path, or give its name")
	}
	return container.NewClientWithNoCredential(u.String(), options)
}

type pinVersion struct{}

func (pinVersion) Do(r *policy.Request) (*http.Response, error) {
	r.Raw().Header["x-ms-version"] = []string{apiVersion} // the SDK's own spelling, which this replaces
	return r.Next()
}

// URL returns the container's address, without its signature.
func (c *Container) URL() string { return c.url.String() }

// Write implements [Sink]. It creates the container if that is missing.
func (c *Container) Write(ctx context.Context, name string, body []byte) error {
	err := c.upload(ctx, name, body)
	if bloberror.HasCode(err, bloberror.ContainerNotFound) {
		if _, err = c.client.Create(ctx, nil); err == nil || bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
			err = c.upload(ctx, name, body)
		}
	}
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return fmt.Errorf("%s answered %d %.80q", c.url, reply.StatusCode, reply.ErrorCode) // its own text may quote the signature
	}
	return fmt.Errorf("writing to %s: %w", c.url, err)
}

func (c *Container) upload(ctx context.Context, name string, body []byte) error {
	bucket, err := azureblob.OpenBucket(ctx, c.client, nil)
	if err != nil {
		return err
	}
	defer bucket.Close()
	return bucket.Upload(ctx, name, bytes.NewReader(body), &blob.WriterOptions{ContentType: "application/json", BufferSize: len(body) + 1})
}
