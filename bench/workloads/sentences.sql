-- Support messages: each is a few long sentences, out of 2,000 that repeat, and a number of its own. 500k rows.
WITH
    cityHash64(number) AS h,
    arrayMap(w -> arrayStringConcat(arrayMap(i -> substring('etaoinshrdlucmfwypeta', cityHash64(w, i) % 21 + 1, 1), range(2 + w % 8))), range(3000)) AS words,
    arrayMap(s -> concat(arrayStringConcat(arrayMap(i -> words[toUInt32(pow((cityHash64(s, i) % 1000) / 1000, 2) * 3000) + 1], range(8 + s % 17)), ' '), '.'), range(2000)) AS sentences
SELECT
    number AS id,
    toDateTime(1710000000 + number * 3, 'UTC') AS sent,
    concat(sentences[h % 200 + 1], ' #', toString(h % 1000000)) AS subject,
    arrayStringConcat(arrayMap(i -> sentences[cityHash64(h, i) % 2000 + 1], range(1 + h % 5)), ' ') AS body
FROM numbers(500000)
