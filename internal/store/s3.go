package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// s3Service is a bucket behind S3's API.
type s3Service struct {
	client *s3.Client
	bucket *string
	region atomic.Pointer[string] // it changes when the store says that the bucket is elsewhere

	encryption    types.ServerSideEncryption
	encryptionKey *string
	useMD5        bool // in the place of CRC-32, which is faster but newer
}

// newS3Service takes the region and the credentials from config. An empty endpoint is Amazon's.
func newS3Service(config aws.Config, endpoint, bucket string, options Options, client s3.HTTPClient) *s3Service {
	s := &s3Service{bucket: &bucket, encryptionKey: optional(options.EncryptionKey)}
	s.encryption = types.ServerSideEncryption(options.Encryption)
	if s.encryptionKey != nil {
		s.encryption = cmp.Or(s.encryption, types.ServerSideEncryptionAwsKms)
	}
	s.useMD5 = config.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired
	s.region.Store(&config.Region)
	s.client = s3.NewFromConfig(config, func(o *s3.Options) {
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts = client, aws.NopRetryer{}, 0 // link repeats requests
		// Checksums go in headers, as many stores do not know the trailers that the SDK would send.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
		o.BaseEndpoint, o.UsePathStyle = optional(endpoint), endpoint != "" && !bucketInHost(endpoint)
	})
	return s
}

// bucketInHost reports whether an endpoint wants the bucket in the host's name. Others take it in the path.
func bucketInHost(endpoint string) bool {
	endpoint = strings.TrimSuffix(endpoint, "/")
	return strings.HasSuffix(endpoint, ".amazonaws.com") || strings.HasSuffix(endpoint, ".aliyuncs.com")
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// call makes a request in the bucket's region, and again if the store names another.
// Each try gets a new input, as it uses up the body.
func call[In, Out any](
	ctx context.Context, s *s3Service,
	method func(context.Context, In, ...func(*s3.Options)) (Out, error), in func() In,
) (out Out, err error) {
	for range 2 {
		region := *s.region.Load()
		out, err = method(ctx, in(), func(o *s3.Options) { o.Region = region })
		named := regionIn(err)
		if named == "" || named == region {
			break
		}
		s.region.Store(&named)
	}
	return out, s3Failure(err)
}

var expectedRegion = regexp.MustCompile(`region .*is wrong; expecting '([\w-]+)'`)

func regionIn(err error) string {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || answer.HTTPStatusCode() > http.StatusBadRequest {
		return ""
	}
	if match := expectedRegion.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return answer.Response.Header.Get("X-Amz-Bucket-Region")
}

var errNotS3 = errors.New("the endpoint does not answer as an S3 store does")

func s3Failure(err error) error {
	if login, ok := errors.AsType[loginError](err); ok { // first, as it may hold the answer of another service
		return login
	}
	if broken, ok := errors.AsType[brokenError](err); ok {
		return broken
	}
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok {
		return err
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal(answer.HTTPStatusCode(), api.ErrorCode(), api.ErrorMessage())
	}
	return refusal(answer.HTTPStatusCode(), "the answer is not one of S3", "")
}

func (s *s3Service) stat(ctx context.Context, key string) (object, error) {
	out, err := call(ctx, s, s.client.HeadObject, func() *s3.HeadObjectInput {
		return &s3.HeadObjectInput{Bucket: s.bucket, Key: &key}
	})
	if err != nil {
		return object{}, err
	}
	return object{aws.ToInt64(out.ContentLength), aws.ToString(out.ETag), out.Metadata[tokenKey]}, nil
}

// get names no version, as that would need one more permission.
func (s *s3Service) get(ctx context.Context, key, etag string, start, end int64) (download, error) {
	wanted := fmt.Sprintf("bytes=%d-%d", start, end-1)
	out, err := call(ctx, s, s.client.GetObject, func() *s3.GetObjectInput {
		return &s3.GetObjectInput{Bucket: s.bucket, Key: &key, IfMatch: optional(etag), Range: &wanted}
	})
	if err != nil {
		return download{}, err
	}
	return download{out.Body, aws.ToString(out.ETag), lengthOf(out.ContentLength), aws.ToString(out.ContentRange)}, nil
}

func lengthOf(contentLength *int64) int64 {
	if contentLength == nil {
		return -1
	}
	return *contentLength
}

func (s *s3Service) list(ctx context.Context, prefix string, deep bool, marker string) ([]Entry, string, error) {
	in := s3.ListObjectsV2Input{Bucket: s.bucket, Prefix: &prefix, ContinuationToken: optional(marker)}
	in.EncodingType = types.EncodingTypeUrl // XML cannot hold every key
	if !deep {
		in.Delimiter = new("/")
	}
	out, err := call(ctx, s, s.client.ListObjectsV2, func() *s3.ListObjectsV2Input { return &in })
	if err != nil {
		return nil, "", err
	}
	var page []Entry
	for _, file := range out.Contents {
		page = append(page, Entry{Name: aws.ToString(file.Key), Size: aws.ToInt64(file.Size)})
	}
	for _, dir := range out.CommonPrefixes {
		page = append(page, Entry{Name: aws.ToString(dir.Prefix)})
	}
	for i := 0; i < len(page) && out.EncodingType == types.EncodingTypeUrl; i++ {
		page[i].Name, err = url.QueryUnescape(page[i].Name)
		if err != nil {
			return nil, "", fmt.Errorf("the store lists a key that is not encoded as it says: %w", err)
		}
	}
	switch {
	case out.IsTruncated == nil && out.Name == nil: // or any web page would pass for an empty listing
		return nil, "", errNotS3
	case !aws.ToBool(out.IsTruncated):
		return page, "", nil
	case aws.ToString(out.NextContinuationToken) == "":
		return nil, "", errListing
	}
	return page, *out.NextContinuationToken, nil
}

func (s *s3Service) remove(ctx context.Context, key string) error {
	_, err := call(ctx, s, s.client.DeleteObject, func() *s3.DeleteObjectInput {
		return &s3.DeleteObjectInput{Bucket: s.bucket, Key: &key}
	})
	return err
}

// checksums returns one of the two. The store checks it, and Object Lock demands it.
func (s *s3Service) checksums(data []byte) (crc, digest *string) {
	if s.useMD5 {
		sum := md5.Sum(data)
		return nil, new(base64.StdEncoding.EncodeToString(sum[:]))
	}
	return new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)))), nil
}

func (t target) ifNoneMatch() *string {
	if t.mode == Exclusive {
		return new("*")
	}
	return nil
}

func (s *s3Service) put(ctx context.Context, t target, data []byte) error {
	crc, digest := s.checksums(data)
	out, err := call(ctx, s, s.client.PutObject, func() *s3.PutObjectInput {
		return &s3.PutObjectInput{
			Bucket: s.bucket, Key: &t.key, IfNoneMatch: t.ifNoneMatch(),
			Body: bytes.NewReader(data), ChecksumCRC32: crc, ContentMD5: digest,
			Metadata: map[string]string{tokenKey: t.token}, StorageClass: types.StorageClass(strings.ToUpper(t.class)),
			ServerSideEncryption: s.encryption, SSEKMSKeyId: s.encryptionKey,
		}
	})
	if err == nil && out.ETag == nil { // or a web server that answers anything with 200 would pass for a store
		return errNotS3
	}
	return err
}

func (s *s3Service) begin(ctx context.Context, t target) (string, error) {
	in := s3.CreateMultipartUploadInput{
		Bucket: s.bucket, Key: &t.key,
		Metadata: map[string]string{tokenKey: t.token}, StorageClass: types.StorageClass(strings.ToUpper(t.class)),
		ServerSideEncryption: s.encryption, SSEKMSKeyId: s.encryptionKey,
	}
	if !s.useMD5 {
		in.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
	}
	out, err := call(ctx, s, s.client.CreateMultipartUpload, func() *s3.CreateMultipartUploadInput { return &in })
	if err != nil {
		return "", err
	}
	if aws.ToString(out.UploadId) == "" {
		return "", errNotS3
	}
	return *out.UploadId, nil
}

func (s *s3Service) putPart(ctx context.Context, t target, number int, data []byte) (part, error) {
	crc, digest := s.checksums(data)
	out, err := call(ctx, s, s.client.UploadPart, func() *s3.UploadPartInput {
		return &s3.UploadPartInput{
			Bucket: s.bucket, Key: &t.key, UploadId: &t.uploadID, PartNumber: new(int32(number)),
			Body: bytes.NewReader(data), ChecksumCRC32: crc, ContentMD5: digest,
		}
	})
	if err != nil {
		return part{}, err
	}
	return part{aws.ToString(out.ETag), crc}, nil
}

func (s *s3Service) complete(ctx context.Context, t target, parts []part) error {
	var all types.CompletedMultipartUpload
	for i, p := range parts {
		all.Parts = append(all.Parts,
			types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: &p.id, ChecksumCRC32: p.checksum})
	}
	_, err := call(ctx, s, s.client.CompleteMultipartUpload, func() *s3.CompleteMultipartUploadInput {
		return &s3.CompleteMultipartUploadInput{
			Bucket: s.bucket, Key: &t.key, UploadId: &t.uploadID, MultipartUpload: &all, IfNoneMatch: t.ifNoneMatch(),
		}
	})
	return err
}

func (s *s3Service) abort(ctx context.Context, t target) error {
	_, err := call(ctx, s, s.client.AbortMultipartUpload, func() *s3.AbortMultipartUploadInput {
		return &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: &t.key, UploadId: &t.uploadID}
	})
	return err
}

func (s *s3Service) unfinished(ctx context.Context, prefix string, after target) (page []target, next target, _ error) {
	out, err := call(ctx, s, s.client.ListMultipartUploads, func() *s3.ListMultipartUploadsInput {
		return &s3.ListMultipartUploadsInput{
			Bucket: s.bucket, Prefix: &prefix, KeyMarker: optional(after.key), UploadIdMarker: optional(after.uploadID),
		}
	})
	if err != nil {
		return nil, next, err
	}
	for _, u := range out.Uploads {
		page = append(page, target{key: aws.ToString(u.Key), uploadID: aws.ToString(u.UploadId)})
	}
	if aws.ToBool(out.IsTruncated) {
		next = target{key: aws.ToString(out.NextKeyMarker), uploadID: aws.ToString(out.NextUploadIdMarker)}
	}
	return page, next, nil
}
