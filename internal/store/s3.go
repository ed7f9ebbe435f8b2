package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

type bucket struct {
	client       *minio.Client
	name, prefix string
	partSize     int
}

// MinPartSize is the least that S3 allows.
const MinPartSize = 5 << 20

func openBucket(location string, options Options) (Store, error) {
	endpoint, err := url.Parse(cmp.Or(options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be a URL such as https://host:9000, with no login or path")
	}
	b := &bucket{partSize: max(options.PartSize, MinPartSize)}
	if b.name, b.prefix, _ = strings.Cut(location, "/"); strings.ContainsAny(b.name, ":@") {
		return nil, errors.New("an s3:// URL takes no login; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}}),
		Secure: endpoint.Scheme != "http",
		Region: cmp.Or(options.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	return b, err
}

func (b *bucket) failure(name string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return fmt.Errorf("%s%s/%s%s: %w", s3Scheme, b.name, b.prefix, name, err)
}

// upload streams to an object, which takes its name only when it is completed.
type upload struct {
	*io.PipeWriter
	wait func() error
}

var errDiscarded = errors.New("the upload was discarded")

func (b *bucket) Create(ctx context.Context, name string) (Pending, error) {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	done := make(chan error, 1)
	go func() {
		defer stop()
		// The upload ends by its pipe and not by ctx, which would also cancel the request that aborts it.
		err := b.put(context.WithoutCancel(ctx), name, reader)
		reader.CloseWithError(cmp.Or(b.failure(name, err), b.failure(name, errors.New("the file has more than 10,000 parts; split it with --file-size"))))
		done <- b.failure(name, err)
	}()
	return &upload{writer, sync.OnceValue(func() error { return <-done })}, nil
}

// put sends a small file in one request, of which a killed process leaves nothing behind.
func (b *bucket) put(ctx context.Context, name string, src io.Reader) error {
	const small = 256 << 10
	head, err := io.ReadAll(io.LimitReader(src, small))
	if err != nil {
		return err
	}
	body, size := io.Reader(bytes.NewReader(head)), int64(len(head))
	if size == small {
		body, size = io.MultiReader(body, src), -1
	}
	_, err = b.client.PutObject(ctx, b.name, b.prefix+name, body, size, minio.PutObjectOptions{PartSize: uint64(b.partSize)})
	return err
}

func (u *upload) Commit() error {
	_ = u.Close()
	return u.wait()
}

func (u *upload) Discard() {
	u.CloseWithError(errDiscarded)
	_ = u.wait()
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	object, err := b.client.GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.failure(name, err)
	}
	if _, err := object.Stat(); err != nil {
		_ = object.Close()
		return nil, b.failure(name, err)
	}
	return object, nil
}

func (b *bucket) Exists(ctx context.Context, name string) (bool, error) {
	_, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
	return err == nil, ignoreMissing(b.failure(name, err))
}

func (b *bucket) List(ctx context.Context, dir string) (names []string, _ error) {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + dir, Recursive: true}) {
		if object.Err != nil {
			return nil, b.failure(dir, object.Err)
		}
		if !strings.HasSuffix(object.Key, "/") {
			names = append(names, strings.TrimPrefix(object.Key, b.prefix))
		}
	}
	return names, ctx.Err()
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return b.failure(name, b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b *bucket) Sweep(ctx context.Context, match func(string) bool) error {
	names, err := b.List(ctx, "")
	for i := 0; i < len(names) && err == nil; i++ {
		if match(names[i]) {
			err = b.Remove(ctx, names[i])
		}
	}
	for unfinished := range b.client.ListIncompleteUploads(ctx, b.name, b.prefix, true) {
		name := strings.TrimPrefix(unfinished.Key, b.prefix)
		// No reader sees these, so a login that may not list them only costs storage.
		if unfinished.Err == nil && match(name) {
			err = cmp.Or(err, b.failure(name, minio.Core{Client: b.client}.AbortMultipartUpload(ctx, b.name, unfinished.Key, unfinished.UploadID)))
		}
	}
	return err
}
