package store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// azureService is a container of block blobs. An upload is a set of blocks that are not committed.
type azureService struct {
	client *container.Client
	scope  *blob.CPKScopeInfo
}

func azureFailure(err error) error {
	if broken, ok := errors.AsType[brokenError](err); ok {
		return broken
	}
	if answer, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return refusal(answer.StatusCode, answer.ErrorCode, "")
	}
	return err
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// metadataOf ignores case, which is lost in a header.
func metadataOf(metadata map[string]*string, key string) string {
	for name, value := range metadata {
		if strings.EqualFold(name, key) {
			return valueOf(value)
		}
	}
	return ""
}

// isFolder finds the directories of an account with a hierarchical namespace, which look like empty blobs.
func isFolder(metadata map[string]*string) bool {
	return metadataOf(metadata, "hdi_isfolder") == "true"
}

func (s *azureService) stat(ctx context.Context, key string) (object, error) {
	out, err := s.client.NewBlobClient(key).GetProperties(ctx, nil)
	if isFolder(out.Metadata) {
		return object{}, fs.ErrNotExist
	}
	found := object{valueOf(out.ContentLength), string(valueOf(out.ETag)), metadataOf(out.Metadata, tokenKey)}
	return found, azureFailure(err)
}

func (s *azureService) get(ctx context.Context, key, etag string, start, end int64) (download, error) {
	conditions := &blob.ModifiedAccessConditions{IfMatch: (*azcore.ETag)(optional(etag))}
	out, err := s.client.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range:            blob.HTTPRange{Offset: start, Count: end - start},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: conditions},
	})
	d := download{out.Body, string(valueOf(out.ETag)), lengthOf(out.ContentLength), valueOf(out.ContentRange)}
	return d, azureFailure(err)
}

func (s *azureService) list(ctx context.Context, prefix string, deep bool, marker string) ([]Entry, string, error) {
	include := container.ListBlobsInclude{Metadata: true}
	if deep {
		options := &container.ListBlobsFlatOptions{Prefix: &prefix, Marker: optional(marker), Include: include}
		out, err := s.client.NewListBlobsFlatPager(options).NextPage(ctx)
		return entriesOf(valueOf(out.Segment).BlobItems), valueOf(out.NextMarker), azureFailure(err)
	}
	options := &container.ListBlobsHierarchyOptions{Prefix: &prefix, Marker: optional(marker), Include: include}
	out, err := s.client.NewListBlobsHierarchyPager("/", options).NextPage(ctx)
	page := entriesOf(valueOf(out.Segment).BlobItems)
	for _, dir := range valueOf(out.Segment).BlobPrefixes {
		page = append(page, Entry{Name: valueOf(dir.Name)})
	}
	return page, valueOf(out.NextMarker), azureFailure(err)
}

func entriesOf(blobs []*container.BlobItem) (entries []Entry) {
	for _, item := range blobs {
		if !isFolder(item.Metadata) {
			size := valueOf(valueOf(item.Properties).ContentLength)
			entries = append(entries, Entry{Name: valueOf(item.Name), Size: size})
		}
	}
	return entries
}

func (s *azureService) remove(ctx context.Context, key string) error {
	_, err := s.client.NewBlobClient(key).Delete(ctx, nil)
	return azureFailure(err)
}

func (t target) conditions() *blob.AccessConditions {
	conditions := &blob.ModifiedAccessConditions{IfNoneMatch: (*azcore.ETag)(t.ifNoneMatch())}
	return &blob.AccessConditions{ModifiedAccessConditions: conditions}
}

func (t target) tier() *blob.AccessTier {
	for _, tier := range blob.PossibleAccessTierValues() {
		if strings.EqualFold(string(tier), t.class) {
			return &tier
		}
	}
	return (*blob.AccessTier)(optional(t.class))
}

func validation(data []byte) blob.TransferValidationType {
	sum := md5.Sum(data)
	return blob.TransferValidationTypeMD5(sum[:])
}

func (s *azureService) put(ctx context.Context, t target, data []byte) error {
	body := streaming.NopCloser(bytes.NewReader(data))
	_, err := s.client.NewBlockBlobClient(t.key).Upload(ctx, body, &blockblob.UploadOptions{
		AccessConditions: t.conditions(), TransactionalValidation: validation(data),
		Metadata: map[string]*string{tokenKey: &t.token}, Tier: t.tier(), CPKScopeInfo: s.scope,
	})
	return azureFailure(err)
}

// begin needs no request. The id keeps the blocks apart from those of other writers of the blob.
func (s *azureService) begin(_ context.Context, t target) (string, error) { return t.token, nil }

func (s *azureService) putPart(ctx context.Context, t target, number int, data []byte) (part, error) {
	id := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%.25s%05d", t.uploadID, number))
	_, err := s.client.NewBlockBlobClient(t.key).StageBlock(ctx, id, streaming.NopCloser(bytes.NewReader(data)),
		&blockblob.StageBlockOptions{TransactionalValidation: validation(data), CPKScopeInfo: s.scope})
	return part{id: id}, azureFailure(err)
}

func (s *azureService) complete(ctx context.Context, t target, parts []part) error {
	var ids []string
	for _, p := range parts {
		ids = append(ids, p.id)
	}
	_, err := s.client.NewBlockBlobClient(t.key).CommitBlockList(ctx, ids, &blockblob.CommitBlockListOptions{
		AccessConditions: t.conditions(),
		Metadata:         map[string]*string{tokenKey: &t.token}, Tier: t.tier(), CPKScopeInfo: s.scope,
	})
	return azureFailure(err)
}

// abort does nothing. Azure has no request that removes only blocks, and drops them by itself after a week.
func (s *azureService) abort(context.Context, target) error { return nil }

func (s *azureService) unfinished(context.Context, string, target) ([]target, target, error) {
	return nil, target{}, nil
}
