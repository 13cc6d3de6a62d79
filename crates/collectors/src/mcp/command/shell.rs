//! Splits a shell script into simple commands, without expanding anything.
//!
//! `shlex` does not recognize operators, and rejects a script with an unbalanced quote. This lexer accepts any text.

use std::{iter::Peekable, mem, str::Chars};

use crate::text::consists_of;

/// Returns the words of each simple command in `script`, without quotes, comments and redirections.
pub fn split_commands(script: &str) -> Vec<Vec<String>> {
    let mut characters = script.chars().peekable();
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut is_redirection_target = false;
    while let Some(&character) = characters.peek() {
        if !is_delimiter(character) && character != '#' {
            let word = read_word(&mut characters);
            let is_descriptor = matches!(characters.peek(), Some('<' | '>')) && word.parse::<u8>().is_ok();
            if !mem::take(&mut is_redirection_target) && !is_descriptor {
                words.push(word);
            }
            continue;
        }
        characters.next();
        match character {
            '#' => while characters.next_if(|&next| next != '\n').is_some() {},
            '<' | '>' => {
                characters.next_if_eq(&'&');
                is_redirection_target = true;
            }
            '&' if characters.peek() == Some(&'>') => {}
            ';' | '&' | '|' | '(' | ')' | '\n' => {
                is_redirection_target = false;
                commands.extend((!words.is_empty()).then(|| mem::take(&mut words)));
            }
            _ => {}
        }
        skip_line_continuations(&mut characters);
    }
    commands.extend((!words.is_empty()).then_some(words));
    commands
}

fn is_delimiter(character: char) -> bool {
    character.is_ascii_whitespace() || ";&|()<>".contains(character)
}

fn skip_line_continuations(characters: &mut Peekable<Chars>) {
    while characters.clone().take(2).eq(['\\', '\n']) {
        characters.nth(1);
    }
}

fn read_word(characters: &mut Peekable<Chars>) -> String {
    let mut word = String::new();
    let mut open_quote = None;
    while let Some(character) = characters.next_if(|&next| open_quote.is_some() || !is_delimiter(next)) {
        match character {
            _ if open_quote == Some(character) => open_quote = None,
            _ if open_quote == Some('\'') => word.push(character),
            '\'' | '"' if open_quote.is_none() => open_quote = Some(character),
            // Before any other character, a backslash is more probably part of a Windows path.
            '\\' => match characters.next_if(|&next| is_delimiter(next) || "\"'\\$`#".contains(next)) {
                Some('\n') => {}
                escaped => word.push(escaped.unwrap_or(character)),
            },
            '`' => {
                word.push_str("$(");
                word.extend(characters.take_while(|&next| next != '`'));
                word.push(')');
            }
            '$' if characters.peek() == Some(&'(') => {
                word.push(character);
                read_parenthesized(characters, &mut word);
            }
            _ => word.push(character),
        }
    }
    word
}

/// Appends the text from the `(` at the start of `characters` to its matching `)`.
fn read_parenthesized(characters: &mut Peekable<Chars>, word: &mut String) {
    let mut depth = 0_usize;
    for character in characters {
        word.push(character);
        match character {
            '(' => depth += 1,
            ')' if depth <= 1 => return,
            ')' => depth -= 1,
            _ => {}
        }
    }
}

/// Returns `true` if `word` has the form `NAME=value`.
pub fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| consists_of(name, "_"))
}
