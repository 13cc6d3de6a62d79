//! Random edits of a file's content or path. The result depends only on the arguments.

use fastrand::Rng;

/// The text that opens and closes one level in JSON, TOML, YAML, a shell script or MessagePack.
pub const NESTINGS: [(&[u8], &[u8]); 11] = [
    (b"[", b"]"),
    (b"{\"dependencies\":{\"a\":", b"}}"),
    (b"{a=", b"}"),
    (b"{a: ", b"}"),
    (b"- ", b""),
    (b"? ", b""),
    (b"${A:-", b"}"),
    (b"$(", b")"),
    (b"sh -c ", b""),
    (b"patch:a@", b"#"),
    (b"\x91", b""),
];

/// Separated by spaces. The lower case of `İ` and of the Kelvin sign has another length in bytes.
const TOKENS: &str = "é 日 🦀 İ \u{212a} \u{a0} \u{2028} \u{feff} \0 \r \n \t @ / : :: . .. - _ + = == # % %ff \\ \
    \\ud800 \" ' ` $ ( ) , ; * null -1 99999999999999999999 npm: file: node_modules/ \
    \n<<<<<<<\n \n=======\n \n>>>>>>>\n \n---\n";

const MAX_EDIT_COUNT: usize = 4;
const MAX_RANGE_BYTES: usize = 48;
const MAX_REPETITIONS: usize = 150;

/// Returns `original` after a few edits, which may splice in a part of `donor`.
pub fn mutate_bytes(rng: &mut Rng, original: &[u8], donor: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..=MAX_EDIT_COUNT) {
        let range = select_range(rng, &bytes);
        let index = range.start;
        let (range, replacement) = match rng.u8(..10) {
            0 if index < bytes.len() => (index..index + 1, vec![bytes[index] ^ (1 << rng.u8(..8))]),
            1 => (index..bytes.len(), Vec::new()),
            2 => (range, Vec::new()),
            3 => (range, donor[select_range(rng, donor)].to_vec()),
            4 => (range.clone(), bytes[range].repeat(rng.usize(2..MAX_REPETITIONS))),
            5 => {
                let (opening, closing) = NESTINGS[rng.usize(..NESTINGS.len())];
                let depth = rng.usize(1..MAX_REPETITIONS);
                (index..index, [opening.repeat(depth), closing.repeat(depth)].concat())
            }
            _ => {
                let token = rng.choice(Vec::from_iter(TOKENS.split(' '))).unwrap();
                (index..bytes.len().min(index + rng.usize(..2)), token.into())
            }
        };
        bytes.splice(range, replacement);
    }
    bytes
}

/// Like [`mutate_bytes`], but the result is valid UTF-8 and absolute, as the agent's paths are.
pub fn mutate_path(rng: &mut Rng, original: &str, donor: &str) -> String {
    // Without its leading directories, a path has fewer ancestors than a collector may expect.
    let skipped_count = if rng.bool() { 0 } else { rng.usize(..original.matches('/').count()) };
    let relative_path = original.splitn(skipped_count + 2, '/').last().unwrap();
    format!("/{}", String::from_utf8_lossy(&mutate_bytes(rng, relative_path.as_bytes(), donor.as_bytes())))
}

fn select_range(rng: &mut Rng, bytes: &[u8]) -> std::ops::Range<usize> {
    let start = rng.usize(..=bytes.len());
    start..bytes.len().min(start + rng.usize(..=MAX_RANGE_BYTES))
}
