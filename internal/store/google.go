package store

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

const googleEndpoint = "https://storage.googleapis.com"

// googleService is Cloud Storage's XML API, which is S3's but for the names of its headers.
type googleService struct{ *s3Service }

func openGoogle(_ context.Context, bucket string, options Options, l *link) (service, error) {
	endpoint := cmp.Or(os.Getenv("GS_ENDPOINT_URL"), googleEndpoint)
	if err := checkEndpoint(endpoint); err != nil {
		return nil, err
	}
	id, secret := os.Getenv("GS_ACCESS_KEY_ID"), os.Getenv("GS_SECRET_ACCESS_KEY")
	if !options.Anonymous && (id == "" || secret == "") {
		return nil, fmt.Errorf("set GS_ACCESS_KEY_ID and GS_SECRET_ACCESS_KEY to an HMAC key; "+
			"for a public bucket, use %w", hintAnonymous)
	}
	options.Encryption = "" // it is meant for an s3:// URL of the same run
	return newGoogleService(credentials.NewStaticCredentialsProvider(id, secret, ""), endpoint, bucket, options, l)
}

func newGoogleService(
	keys aws.CredentialsProvider, endpoint, bucket string, options Options, l *link,
) (service, error) {
	if options.Encryption != "" {
		return nil, errors.New("the encryption of Cloud Storage has no kinds; give only a key")
	}
	if options.Anonymous {
		keys = nil
	}
	config := aws.Config{
		Region:                     "auto",
		Credentials:                aws.AnonymousCredentials{},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
	}
	return googleService{newS3Service(config, endpoint, bucket, options, googleClient{l, keys})}, nil
}

// complete can only look just before, as Google takes no precondition in a multipart upload.
func (g googleService) complete(ctx context.Context, t target, parts []part) error {
	if t.mode == Exclusive {
		_, err := g.stat(ctx, t.key)
		if err == nil {
			return errPrecondition
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	t.mode = Replace
	return g.s3Service.complete(ctx, t, parts)
}

// googleClient translates the SDK's requests and signs them. Google's precondition is an x-goog header, and
// those do not mix with the x-amz headers of Amazon's signature.
type googleClient struct {
	link *link
	keys aws.CredentialsProvider // nil for none
}

// googleHeaders has the headers that differ by more than their prefix. An empty name drops one.
var googleHeaders = map[string]string{
	"X-Amz-Server-Side-Encryption":                "",
	"X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id": "X-Goog-Encryption-Kms-Key-Name",
	"X-Amz-User-Agent":                            "",
}

func (c googleClient) Do(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	renameHeaders(request.Header, "X-Amz-", "X-Goog-")
	if request.Header.Get("If-None-Match") == "*" {
		request.Header.Del("If-None-Match")
		request.Header.Set("X-Goog-If-Generation-Match", "0")
	}
	if request.Header.Get("Range") != "" {
		request.Header.Set("Accept-Encoding", "gzip") // or a compressed object would be unpacked, and sent whole
	}
	query := request.URL.Query()
	query.Del("x-id")
	request.URL.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")

	if c.keys != nil {
		keys, err := c.keys.Retrieve(request.Context())
		if err != nil {
			return nil, err
		}
		signature{"GOOG4", "X-Goog-", "auto/storage/goog4_request"}.sign(request, keys, time.Now())
	}
	response, err := c.link.Do(request)
	if err == nil {
		renameHeaders(response.Header, "X-Goog-Meta-", "X-Amz-Meta-")
	}
	return response, err
}

func renameHeaders(header http.Header, from, to string) {
	for name, values := range header {
		rest, found := strings.CutPrefix(name, from)
		if !found {
			continue
		}
		delete(header, name)
		renamed, differs := googleHeaders[name]
		if !differs {
			renamed = to + rest
		}
		if renamed != "" {
			header[renamed] = values
		}
	}
}

// signature is version 4 of the signing process, which Google and Amazon share but for these words.
type signature struct{ algorithm, headerPrefix, scope string }

// sign needs a query that is sorted and fully escaped. The body is covered by its Content-MD5.
func (s signature) sign(request *http.Request, keys aws.Credentials, now time.Time) {
	const payload = "UNSIGNED-PAYLOAD"
	stamp := now.UTC().Format("20060102T150405Z")
	request.Header.Set(s.headerPrefix+"Date", stamp)
	request.Header.Set(s.headerPrefix+"Content-Sha256", payload)

	names := []string{"host"}
	for name := range request.Header {
		if strings.HasPrefix(name, s.headerPrefix) || name == "Content-Md5" {
			names = append(names, strings.ToLower(name))
		}
	}
	slices.Sort(names)
	lines := []string{request.Method, request.URL.EscapedPath(), request.URL.RawQuery}
	for _, name := range names {
		value := request.Header.Get(name)
		if name == "host" {
			value = cmp.Or(request.Host, request.URL.Host)
		}
		lines = append(lines, name+":"+value)
	}
	signed := strings.Join(names, ";")
	digest := sha256.Sum256([]byte(strings.Join(append(lines, "", signed, payload), "\n")))

	algorithm, scope := s.algorithm+"-HMAC-SHA256", stamp[:8]+"/"+s.scope
	key := []byte(s.algorithm + keys.SecretAccessKey)
	message := fmt.Sprintf("%s\n%s\n%s\n%x", algorithm, stamp, scope, digest)
	for _, text := range append(strings.Split(scope, "/"), message) { // each result is the key of the next
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	request.Header.Set("Authorization", fmt.Sprintf("%s Credential=%s/%s, SignedHeaders=%s, Signature=%x",
		algorithm, keys.AccessKeyID, scope, signed, key))
}
