package blobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

func openBucket(ctx context.Context, location *url.URL) (Store, error) {
	b := &bucket{name: location.Host, prefix: strings.Trim(location.Path, "/")}
	if s3utils.CheckValidBucketNameStrict(b.name) != nil || b.prefix != "" && checkNames(strings.Split(b.prefix, "/")...) != nil {
		return nil, errLocation
	}
	endpoint, region, err := endpointOf(location)
	if err != nil {
		return nil, err
	}
	key, secret, token := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")
	if location.User != nil {
		key, token = location.User.Username(), ""
		secret, _ = location.User.Password()
	}
	if key == "" || secret == "" {
		return nil, fmt.Errorf("the bucket %s needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", b.name)
	}
	b.secrets = []string{token, secret, key}
	const attempts = 4
	b.client, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(key, secret, token), Secure: endpoint.Scheme == "https", Region: region, MaxRetries: attempts,
	})
	if err != nil {
		return nil, b.failure("open", b.prefix, err)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	exists, err := b.client.BucketExists(ctx, b.name)
	if err == nil && !exists {
		err = fmt.Errorf("%s has no such bucket: create it first", endpoint.Host)
	}
	if err != nil {
		return nil, b.failure("open", b.prefix, err)
	}
	return b, nil
}

func endpointOf(location *url.URL) (endpoint *url.URL, region string, err error) {
	query, err := url.ParseQuery(location.RawQuery)
	if err != nil {
		return nil, "", errLocation
	}
	// A misspelt endpoint must not send snapshots to Amazon.
	for name, values := range query {
		if name != "endpoint" && name != "region" || len(values) != 1 || values[0] == "" {
			return nil, "", errLocation
		}
	}
	endpoint, err = url.Parse(cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" ||
		strings.TrimSuffix(endpoint.String(), "/") != endpoint.Scheme+"://"+endpoint.Host {
		return nil, "", errors.New("a bucket's endpoint is http://HOST[:PORT] or https://HOST[:PORT]")
	}
	return endpoint, cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")), nil
}

// failure says what failed, if anything did, without the credentials that a server's answer may quote.
func (b *bucket) failure(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	for _, secret := range b.secrets {
		if secret != "" && strings.Contains(err.Error(), secret) {
			err = redacted{strings.ReplaceAll(err.Error(), secret, "[credential]"), err}
		}
	}
	return fmt.Errorf("%s s3://%s/%s: %w", verb, b.name, key, err)
}

type redacted struct {
	text  string
	cause error
}

func (r redacted) Error() string { return r.text }

func (r redacted) Is(target error) bool { return errors.Is(r.cause, target) }
