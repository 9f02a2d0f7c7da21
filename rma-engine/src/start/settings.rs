//! Every setting, in one table. Each is an environment variable that takes one of a few words.

#![forbid(unsafe_code)]

struct Setting {
    name: &'static str,
    /// The first is the default.
    choices: &'static [&'static str],
}

/// `docs/settings.md` describes these, and a test holds it to this table.
const TABLE: [Setting; 3] = [
    Setting {
        name: "GA_RS_ROUTE",
        choices: &["auto", "served", "rma"],
    },
    Setting {
        name: "GA_RS_BULK",
        choices: &["auto", "messages", "windows"],
    },
    Setting {
        name: "GA_RS_DOMAINS",
        choices: &["host", "rank"],
    },
];

/// For each setting, 0 if it is unset, or else one more than the index of its choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Settings([u8; 8]);

impl Setting {
    /// Case, spaces, a carriage return and quotes are passed over, as job scripts leave them in.
    fn parse(&self, text: &str) -> Result<u8, String> {
        let word = text.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'');
        match self
            .choices
            .iter()
            .position(|choice| choice.eq_ignore_ascii_case(word))
        {
            Some(index) => Ok(index as u8 + 1),
            None if word.is_empty() => Ok(0),
            None => Err(format!(
                "{}={word:?} is not a choice: use one of {}",
                self.name,
                self.choices.join(", ")
            )),
        }
    }
}

impl Settings {
    pub fn from_environment() -> Result<Settings, String> {
        let mut settings = Settings::default();
        for (value, setting) in settings.0.iter_mut().zip(&TABLE) {
            *value = setting.parse(
                &std::env::var_os(setting.name)
                    .unwrap_or_default()
                    .to_string_lossy(),
            )?;
        }
        Ok(settings)
    }

    /// Launchers often pass a variable to some hosts only, so one that any rank has set holds for all.
    pub fn join(mut self, other: Settings) -> Result<Settings, String> {
        for ((mine, theirs), setting) in self.0.iter_mut().zip(other.0).zip(&TABLE) {
            if *mine != 0 && theirs != 0 && *mine != theirs {
                let [one, other] = [*mine, theirs].map(|value| setting.choices[value as usize - 1]);
                return Err(format!(
                    "{} is {one} on one rank and {other} on another: give all the same",
                    setting.name
                ));
            }
            *mine = theirs.max(*mine);
        }
        Ok(self)
    }

    fn choice(&self, index: usize) -> &'static str {
        TABLE[index].choices[self.0[index].saturating_sub(1) as usize]
    }

    pub fn route(&self) -> &'static str {
        self.choice(0)
    }

    pub fn bulk(&self) -> &'static str {
        self.choice(1)
    }

    pub fn domains(&self) -> &'static str {
        self.choice(2)
    }
}

/// Whether the settings allow the route that needs `MPI_THREAD_MULTIPLE`. Local, and needs no MPI.
///
/// Whoever starts MPI should ask for that level exactly then, since some MPIs refuse windows under it.
pub fn wants_helper_thread() -> bool {
    Settings::from_environment().is_ok_and(|settings| settings.route() != "rma")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_read_as_people_type_them() {
        for text in ["rma", "RMA", " rma\r", "\"rma\"", "'Rma'\n"] {
            assert_eq!(TABLE[0].parse(text), Ok(3), "{text:?}");
        }
        assert_eq!(TABLE[0].parse(" "), Ok(0));
        assert_eq!(
            TABLE[0].parse("serve").unwrap_err(),
            "GA_RS_ROUTE=\"serve\" is not a choice: use one of auto, served, rma"
        );
    }

    #[test]
    fn a_setting_on_some_ranks_holds_for_all_unless_they_differ() {
        let route = |value| Settings([value, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(route(0).join(route(3)).unwrap().route(), "rma");
        assert!(
            route(2)
                .join(route(3))
                .unwrap_err()
                .contains("served on one rank and rma on another")
        );
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md"))
                .unwrap();
        for setting in TABLE {
            for choice in setting.choices {
                assert!(
                    manual.contains(&format!("`{}={choice}`", setting.name)),
                    "{}={choice}",
                    setting.name
                );
            }
        }
    }
}
