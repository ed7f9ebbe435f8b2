package fakestore

import (
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

func (s *Server) multipart(w http.ResponseWriter, r Request) {
	query := r.URL.Query()
	id := query.Get("uploadId")
	u := s.uploads[id]
	switch {
	case r.Op == "Begin":
		s.serial++
		id = fmt.Sprintf("%06d", s.serial)
		s.uploads[id] = &upload{r.Key, r.Header, map[string][]byte{}}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%s</UploadId></InitiateMultipartUploadResult>", id)
	case r.Op == "Uploads":
		s.listUploads(w, query)
	case u == nil || u.key != r.Key:
		Refuse(w, http.StatusNotFound, "NoSuchUpload")
	case r.Op == "Part":
		u.parts[query.Get("partNumber")] = r.data
		w.Header().Set("ETag", `"part`+query.Get("partNumber")+`"`)
	case r.Op == "Abort":
		delete(s.uploads, id)
		w.WriteHeader(http.StatusNoContent)
	default:
		data, refusal := u.assemble(r.data)
		if refusal != "" {
			Refuse(w, http.StatusBadRequest, refusal)
			return
		}
		delete(s.uploads, id)
		s.store(w, r.Key, data, u.header)
		fmt.Fprint(w, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")
	}
}

func (u *upload) assemble(list []byte) (data []byte, refusal string) {
	var wanted struct {
		Part []struct{ PartNumber, ETag, ChecksumCRC32 string }
	}
	if err := xml.Unmarshal(list, &wanted); err != nil || len(wanted.Part) == 0 {
		return nil, "MalformedXML"
	}
	for i, p := range wanted.Part {
		part, found := u.parts[p.PartNumber]
		crc := ""
		if u.header.Get("X-Amz-Checksum-Algorithm") == "CRC32" {
			crc = crcOf(part)
		}
		if !found || p.ETag != `"part`+p.PartNumber+`"` || p.ChecksumCRC32 != crc {
			return nil, "InvalidPart"
		}
		if len(part) < 5<<20 && i < len(wanted.Part)-1 {
			return nil, "EntityTooSmall"
		}
		data = append(data, part...)
	}
	return data, ""
}

// blocks is Azure's way. All writers of a blob share its blocks, and a commit drops those of the others.
func (s *Server) blocks(w http.ResponseWriter, r Request) {
	if s.uploads[r.Key] == nil {
		s.uploads[r.Key] = &upload{key: r.Key, parts: map[string][]byte{}}
	}
	blocks := s.uploads[r.Key].parts
	if r.Op == "Part" {
		blocks[r.URL.Query().Get("blockid")] = r.data
		w.WriteHeader(http.StatusCreated)
		return
	}
	var wanted struct{ Latest []string }
	_ = xml.Unmarshal(r.data, &wanted)
	var data []byte
	for _, id := range wanted.Latest {
		if blocks[id] == nil {
			Refuse(w, http.StatusBadRequest, "InvalidBlockList")
			return
		}
		data = append(data, blocks[id]...)
	}
	delete(s.uploads, r.Key)
	s.store(w, r.Key, data, r.Header)
}

func (s *Server) listUploads(w http.ResponseWriter, query url.Values) {
	fmt.Fprint(w, "<ListMultipartUploadsResult>")
	listed := 0
	for _, id := range slices.Sorted(maps.Keys(s.uploads)) {
		key := s.uploads[id].key
		if id <= query.Get("upload-id-marker") || !strings.HasPrefix(key, query.Get("prefix")) {
			continue
		}
		fmt.Fprintf(w, "<Upload><Key>%s</Key><UploadId>%s</UploadId></Upload>", html.EscapeString(key), id)
		listed++
		if listed == pageSize {
			fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextKeyMarker>%s</NextKeyMarker>"+
				"<NextUploadIdMarker>%s</NextUploadIdMarker>", html.EscapeString(key), id)
			break
		}
	}
	fmt.Fprint(w, "</ListMultipartUploadsResult>")
}

// page returns keys, and prefixes that end in the delimiter, and the marker of the next page.
func (s *Server) page(prefix, delimiter, marker string) (names []string, next string) {
	after, _ := url.QueryUnescape(marker)
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		rest, below := strings.CutPrefix(key, prefix)
		if dir, _, nested := strings.Cut(rest, delimiter); nested && delimiter != "" {
			key = prefix + dir + delimiter
		}
		if !below || key <= after {
			continue
		}
		if len(names) == pageSize {
			return names, url.QueryEscape(after)
		}
		names, after = append(names, key), key
	}
	return names, ""
}

func (s *Server) list(w http.ResponseWriter, r Request) {
	query := r.URL.Query()
	prefix, delimiter := query.Get("prefix"), query.Get("delimiter")
	names, next := s.page(prefix, delimiter, query.Get(s.word("continuation-token", "marker")))
	escape, encoding := html.EscapeString, ""
	if query.Get("encoding-type") == "url" {
		escape, encoding = url.QueryEscape, "<EncodingType>url</EncodingType>"
	}
	var items strings.Builder
	for _, name := range names {
		object := s.objects[name]
		switch {
		case delimiter != "" && strings.HasSuffix(name, delimiter) && name != prefix:
			fmt.Fprintf(&items, s.word("<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>",
				"<BlobPrefix><Name>%s</Name></BlobPrefix>"), escape(name))
		case s.scheme == "az":
			fmt.Fprintf(&items, "<Blob><Name>%s</Name><Properties><Content-Length>%d</Content-Length></Properties>"+
				"<Metadata><hdi_isfolder>%s</hdi_isfolder></Metadata></Blob>",
				escape(name), len(object.Data), object.Header.Get("X-Ms-Meta-Hdi_isfolder"))
		default:
			fmt.Fprintf(&items, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", escape(name), len(object.Data))
		}
	}
	if s.scheme == "az" {
		fmt.Fprintf(w, "<EnumerationResults><Blobs>%s</Blobs><NextMarker>%s</NextMarker></EnumerationResults>",
			&items, next)
		return
	}
	fmt.Fprintf(w, "<ListBucketResult>%s%s<IsTruncated>%t</IsTruncated>"+
		"<NextContinuationToken>%s</NextContinuationToken></ListBucketResult>", encoding, &items, next != "", next)
}
