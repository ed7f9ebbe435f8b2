// Package fakestore stands in for S3, Cloud Storage and Azure's Blob Storage in tests, and injects faults.
// It has one bucket. It demands a checksum with all bytes, as a bucket with Object Lock does.
package fakestore

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// The bucket, and the static keys that open it. Secret is also valid base64, as Azure needs.
const (
	Bucket = "exports"
	KeyID  = "charrow"
	Secret = "c2VjcmV0LWtleS0x"
)

// pageSize is small, so that every listing has pages.
const pageSize = 3

// Request is a request that the server has had.
type Request struct {
	// Op is Head, Get, List, Delete, Put, Begin, Part, Complete, Abort or Uploads.
	Op, Key string
	*http.Request
	data []byte
}

// Fault answers a request in the server's place. It may call serve for the right answer.
type Fault func(w http.ResponseWriter, r Request, serve func(http.ResponseWriter))

// Object is a stored file, with the headers that it was created with.
type Object struct {
	Data   []byte
	Header http.Header
	etag   string
}

type upload struct {
	key    string
	header http.Header
	parts  map[string][]byte
}

// Server is a store on loopback.
type Server struct {
	*httptest.Server
	// Root is the bucket's URL, such as s3://exports/.
	Root   string
	scheme string

	mutex    sync.Mutex
	objects  map[string]Object
	uploads  map[string]*upload
	serial   int
	requests []Request
	fault    Fault
}

// isolate leaves the test with none of the machine's credentials, endpoints or role.
func isolate(t testing.TB) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AWS", "AZURE", "GS"}, prefix) {
			Unset(t, name)
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

// Unset removes variables from the environment until the test ends.
func Unset(t testing.TB, names ...string) {
	for _, name := range names {
		t.Setenv(name, "")
		_ = os.Unsetenv(name)
	}
}

// Point makes the environment lead every scheme to an endpoint, with the static keys.
func Point(t testing.TB, endpoint string) {
	isolate(t)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": KeyID, "AWS_SECRET_ACCESS_KEY": Secret,
		// The SDK does not use AWS_ENDPOINT_URL to log in.
		"AWS_ENDPOINT_URL_STS": endpoint, "AWS_ENDPOINT_URL_SSO": endpoint, "AWS_ENDPOINT_URL_SSO_OIDC": endpoint,
		"GS_ENDPOINT_URL": endpoint, "GS_ACCESS_KEY_ID": KeyID, "GS_SECRET_ACCESS_KEY": Secret,
		"AZURE_STORAGE_SERVICE_ENDPOINT": endpoint + "/" + KeyID, "AZURE_STORAGE_ACCOUNT": KeyID,
		"AZURE_STORAGE_KEY": Secret,
	} {
		t.Setenv(name, value)
	}
}

// Start starts a store of the scheme s3, gs or az, and points the environment at it.
func Start(t testing.TB, scheme string) *Server {
	s := &Server{Root: scheme + "://" + Bucket + "/", scheme: scheme}
	s.objects, s.uploads = map[string]Object{}, map[string]*upload{}
	s.Server = httptest.NewServer(s)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	Point(t, s.URL)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	data, err := io.ReadAll(raw.Body)
	if err != nil {
		return
	}
	bucket, key, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(raw.URL.Path, "/"+KeyID), "/"), "/")
	r := Request{operation(raw, key), key, raw, data}
	s.mutex.Lock()
	s.requests = append(s.requests, r)
	fault := s.fault
	s.mutex.Unlock()

	serve := func(w http.ResponseWriter) {
		answer := httptest.NewRecorder() // so that a slow client holds no lock
		s.answer(answer, r, bucket)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	}
	if fault == nil {
		serve(w)
		return
	}
	fault(w, r, serve)
}

func operation(r *http.Request, key string) string {
	query := r.URL.Query()
	switch comp := query.Get("comp"); {
	case query.Has("uploads"):
		return map[string]string{"GET": "Uploads", "POST": "Begin"}[r.Method]
	case query.Has("uploadId"):
		return map[string]string{"PUT": "Part", "POST": "Complete", "DELETE": "Abort"}[r.Method]
	case comp != "":
		return map[string]string{"list": "List", "block": "Part", "blocklist": "Complete"}[comp]
	case key == "":
		return "List"
	}
	return r.Method[:1] + strings.ToLower(r.Method[1:])
}

// word returns S3's word for something, or Azure's.
func (s *Server) word(s3, azure string) string {
	if s.scheme == "az" {
		return azure
	}
	return s3
}

func (s *Server) answer(w http.ResponseWriter, r Request, bucket string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	object, exists := s.objects[r.Key]
	switch {
	case s.scheme == "gs" && !suitsGoogle(r):
		Refuse(w, http.StatusBadRequest, "InvalidArgument")
	case bucket != Bucket:
		Refuse(w, http.StatusNotFound, s.word("NoSuchBucket", "ContainerNotFound"))
	case (r.Op == "Put" || r.Op == "Part") && !hasChecksum(r):
		Refuse(w, http.StatusBadRequest, "InvalidRequest")
	case exists && (r.Op == "Put" || r.Op == "Complete") && s.isExclusive(r):
		Refuse(w, map[bool]int{false: 412, true: 409}[s.scheme == "az"],
			s.word("PreconditionFailed", "BlobAlreadyExists"))
	case !exists && (r.Op == "Get" || r.Op == "Head" || r.Op == "Delete" && s.scheme != "s3"):
		Refuse(w, http.StatusNotFound, s.word("NoSuchKey", "BlobNotFound"))
	case r.Op == "Get" || r.Op == "Head":
		send(w, r, object)
	case r.Op == "Delete":
		delete(s.objects, r.Key)
		w.WriteHeader(map[bool]int{false: 204, true: 202}[s.scheme == "az"])
	case r.Op == "Put":
		s.store(w, r.Key, r.data, r.Header)
	case r.Op == "List":
		s.list(w, r)
	case s.scheme == "az":
		s.blocks(w, r)
	default:
		s.multipart(w, r)
	}
}

// suitsGoogle is false for Amazon's headers, which it does not mix with its own, and a condition on an upload.
func suitsGoogle(r Request) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Amz-") || strings.Contains(name, "Checksum") {
			return false
		}
	}
	return r.Op == "Put" || r.Header.Get("X-Goog-If-Generation-Match") == ""
}

func (s *Server) isExclusive(r Request) bool {
	if s.scheme == "gs" {
		return r.Header.Get("X-Goog-If-Generation-Match") == "0"
	}
	return r.Header.Get("If-None-Match") == "*"
}

func crcOf(data []byte) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)))
}

func hasChecksum(r Request) bool {
	if crc := r.Header.Get("X-Amz-Checksum-Crc32"); crc != "" {
		return crc == crcOf(r.data)
	}
	sum := md5.Sum(r.data)
	return r.Header.Get("Content-Md5") == base64.StdEncoding.EncodeToString(sum[:])
}

func (s *Server) store(w http.ResponseWriter, key string, data []byte, header http.Header) {
	s.serial++
	s.objects[key] = Object{data, header, fmt.Sprintf(`"%d"`, s.serial)}
	w.Header().Set("ETag", s.objects[key].etag)
	if s.scheme == "az" {
		w.WriteHeader(http.StatusCreated)
	}
}

func send(w http.ResponseWriter, r Request, object Object) {
	if wanted := r.Header.Get("If-Match"); wanted != "" && wanted != object.etag {
		Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		return
	}
	data, status := object.Data, http.StatusOK
	if span := cmp.Or(r.Header.Get("Range"), r.Header.Get("X-Ms-Range")); span != "" {
		var first, last int
		if _, err := fmt.Sscanf(span, "bytes=%d-%d", &first, &last); err != nil || first >= len(data) {
			Refuse(w, http.StatusRequestedRangeNotSatisfiable, "InvalidRange")
			return
		}
		last = min(last, len(data)-1)
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, len(data)))
		data, status = data[first:last+1], http.StatusPartialContent
	}
	for name, values := range object.Header {
		if strings.Contains(name, "-Meta-") {
			w.Header()[name] = values
		}
	}
	w.Header().Set("ETag", object.etag)
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	w.WriteHeader(status)
	_, _ = w.Write(data)
}

// Object returns what is stored under a key.
func (s *Server) Object(key string) Object {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.objects[key]
}

// Set stores an object, as another writer would.
func (s *Server) Set(key string, data []byte, header http.Header) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.store(httptest.NewRecorder(), key, bytes.Clone(data), header)
}

// Keys returns the keys of all objects, in order.
func (s *Server) Keys() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Uploads returns the keys of the uploads that have not ended, in order.
func (s *Server) Uploads() (keys []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, u := range s.uploads {
		keys = append(keys, u.key)
	}
	slices.Sort(keys)
	return keys
}

// Requests returns the requests since the last call.
func (s *Server) Requests() []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// Ops returns the Op of each of Requests.
func (s *Server) Ops() (ops []string) {
	for _, r := range s.Requests() {
		ops = append(ops, r.Op)
	}
	return ops
}
