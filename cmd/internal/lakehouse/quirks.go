package lakehouse

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro/ocf"
)

// This file bridges the places where iceberg-go and other engines differ over manifests.

const avroMagic = "Obj\x01"

var scaleless = regexp.MustCompile(`("logicalType":"decimal","name":"fixed","precision":\d+,)"size"`)

// withScale spells out a scale of 0 in the Avro schema of a manifest. Avro lets it be left out, but pyiceberg then
// cannot read a table that is partitioned by a UInt64. The manifest's length is recorded, so a comment makes room.
func withScale(manifest []byte) []byte {
	const comment, scale = `"doc":"Content type",`, `"scale":0,`
	header := manifest[:min(len(manifest), 64<<10)]
	at, room := scaleless.FindSubmatchIndex(header), bytes.Index(header, []byte(comment))
	if !bytes.HasPrefix(manifest, []byte(avroMagic)) || at == nil || room < 0 || room > at[0] {
		return manifest
	}
	padding := bytes.Repeat([]byte(" "), len(comment)-len(scale))
	return slices.Concat(manifest[:room], padding, manifest[room+len(comment):at[3]], []byte(scale), manifest[at[3]:])
}

// withEmptyBounds mends a list of manifests. iceberg-go writes a bound that is an empty string as NULL, from which
// engines conclude that a partition field is NULL in every file, and skip them all.
func withEmptyBounds(list []byte, meta table.Metadata) ([]byte, error) {
	r, err := ocf.NewReader(bytes.NewReader(list))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	metadata := maps.Clone(r.Metadata())
	maps.DeleteFunc(metadata, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
	var mended bytes.Buffer
	w, err := ocf.NewWriter(&mended, r.Schema(), ocf.WithMetadata(metadata),
		ocf.WithSchema(string(r.Metadata()["avro.schema"])), ocf.WithCodec(ocf.DeflateCodec(flate.DefaultCompression)))
	for err == nil {
		var manifest map[string]any
		err = r.Decode(&manifest)
		if err == nil {
			mendBounds(manifest, meta)
			err = w.Encode(manifest)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	err = w.Close()
	return mended.Bytes(), err
}

// mendBounds also gives empty bounds to strings that are all NULL, which only keeps engines from skipping them.
func mendBounds(manifest map[string]any, meta table.Metadata) {
	id, _ := manifest["partition_spec_id"].(int32)
	summaries, _ := manifest["partitions"].([]any)
	spec := meta.PartitionSpecByID(int(id))
	for i := 0; spec != nil && i < min(len(summaries), spec.NumFields()); i++ {
		source, found := meta.CurrentSchema().FindTypeByID(spec.Field(i).SourceID())
		if !found || !slices.Contains([]string{"string", "binary"}, spec.Field(i).Transform.ResultType(source).Type()) {
			continue
		}
		bounds, _ := summaries[i].(map[string]any)
		for _, name := range []string{"lower_bound", "upper_bound"} {
			if bounds != nil && bounds[name] == nil {
				bounds[name] = []byte{}
			}
		}
	}
}

// withContent says in the header of a manifest whether it lists data or deletes. ClickHouse leaves that out, and
// iceberg-go insists on it. Any other file stays as it is.
func withContent(manifest []byte) []byte {
	r, err := ocf.NewReader(bytes.NewReader(manifest))
	if err != nil {
		return manifest
	}
	defer r.Close()
	if r.Metadata()["content"] != nil || r.Metadata()["partition-spec"] == nil {
		return manifest
	}
	var first map[string]any
	_ = r.Decode(&first) // one without entries may count as data, and iceberg-go reports any damage
	content := iceberg.ManifestContentData
	if file, _ := first["data_file"].(map[string]any); file["content"] != nil && file["content"] != int32(0) {
		content = iceberg.ManifestContentDeletes
	}
	// The header is a map, which may have any number of blocks. This one has a single pair.
	block := binary.AppendVarint([]byte(avroMagic), 1)
	for _, text := range []string{"content", content.String()} {
		block = append(binary.AppendVarint(block, int64(len(text))), text...)
	}
	return append(block, manifest[len(avroMagic):]...)
}

// inCapitals spells the format of a file as iceberg-go expects it. The specification takes any letter case.
type inCapitals struct{ iceberg.DataFile }

func (f inCapitals) FileFormat() iceberg.FileFormat {
	return iceberg.FileFormat(strings.ToUpper(string(f.DataFile.FileFormat())))
}

func withCapitals(task table.FileScanTask) table.FileScanTask {
	task.File = inCapitals{task.File}
	for _, files := range []*[]iceberg.DataFile{&task.DeleteFiles, &task.EqualityDeleteFiles} {
		*files = slices.Clone(*files)
		for i, file := range *files {
			(*files)[i] = inCapitals{file}
		}
	}
	return task
}

// attachStrayDeletes gives data files the position deletes that iceberg-go could not match by partition, as
// ClickHouse's manifests do not number their partition fields. Each names its rows by path, so one too many does no
// harm.
func (v *view) attachStrayDeletes(f files) error {
	manifests, err := v.snapshot.Manifests(f)
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentDeletes {
			continue
		}
		for entry, err := range manifest.Entries(f, true) {
			if err != nil {
				return err
			}
			deletes := entry.DataFile()
			if deletes.ContentType() == iceberg.EntryContentPosDeletes && len(deletes.Partition()) == 0 {
				attach(v.files, deletes)
			}
		}
	}
	return err
}

func attach(tasks []table.FileScanTask, deletes iceberg.DataFile) {
	pathID := iceberg.PositionalDeleteSchema.Field(0).ID
	low, high := string(deletes.LowerBoundValues()[pathID]), string(deletes.UpperBoundValues()[pathID])
	isIt := func(other iceberg.DataFile) bool { return other.FilePath() == deletes.FilePath() }
	for i, task := range tasks {
		path := task.File.FilePath()
		mayApply := low <= path && (high == "" || path <= high) && len(task.File.Partition()) > 0
		if mayApply && !slices.ContainsFunc(deletesOf(task), isIt) {
			tasks[i].DeleteFiles = append(slices.Clip(task.DeleteFiles), deletes)
		}
	}
}
