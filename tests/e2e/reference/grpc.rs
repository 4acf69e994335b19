//! The gRPC API, from the protos' comments.

use prost::Message;
use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::Label,
};

use super::{assert_current, code, prose, table};

const PACKAGE: &str = "cadastre.v1";
const INTRO: &str = "# gRPC API

The package `cadastre.v1`, from [the protos](../../proto/cadastre/v1). [Using the gRPC API](../api.md) has
examples, rules for clients and limits.
";

// A comment is found by the field numbers and indexes that lead to its item in descriptor.proto.
const MESSAGES: usize = 4;
const ENUMS: usize = 5;
const SERVICES: usize = 6;
/// A message's fields, an enum's values or a service's methods.
const MEMBERS: usize = 2;

fn comment<'a>(file: &'a FileDescriptorProto, path: &[usize]) -> &'a str {
    let mut locations = file.source_code_info.iter().flat_map(|info| &info.location);
    let found = locations.find(|it| it.path.iter().map(|n| *n as usize).eq(path.iter().copied()));
    found.map_or("", |location| location.leading_comments())
}

fn paragraphs(text: &str) -> String {
    let parts = text.split("\n\n").map(prose).filter(|part| !part.is_empty());
    parts.flat_map(|part| ["\n".into(), part, "\n".into()]).collect()
}

fn link(type_name: &str) -> String {
    match type_name.strip_prefix(&format!(".{PACKAGE}.")) {
        Some(name) => format!("[{name}](#{})", name.to_lowercase()),
        None => type_name.trim_start_matches('.').into(),
    }
}

fn type_of(field: &FieldDescriptorProto, message: &DescriptorProto) -> String {
    let name = match field.type_name() {
        "" => field.r#type().as_str_name().trim_start_matches("TYPE_").to_lowercase(),
        name => link(name),
    };
    match field.oneof_index {
        Some(_) if field.proto3_optional() => format!("optional {name}"),
        Some(at) => format!("{name}, in oneof `{}`", message.oneof_decl[at as usize].name()),
        None if field.label() == Label::Repeated => format!("repeated {name}"),
        None => name,
    }
}

/// A section for the item at `path`, with a row for each member: its cells, and then its comment.
fn section(
    file: &FileDescriptorProto,
    path: [usize; 2],
    name: &str,
    head: [&str; 4],
    members: impl Iterator<Item = [String; 3]>,
) -> String {
    let rows: Vec<_> = (members.enumerate())
        .map(|(at, [a, b, c])| [a, b, c, comment(file, &[path[0], path[1], MEMBERS, at]).into()])
        .collect();
    format!("\n### {name}\n{}{}", paragraphs(comment(file, &path)), table(head, &rows))
}

#[test]
fn the_page_is_current() {
    let sets = [cadastre_api::DESCRIPTORS, cadastre_api::HISTORY_DESCRIPTORS];
    let mut files = sets.map(|it| FileDescriptorSet::decode(it).unwrap().file).concat();
    files.retain(|file| file.package() == PACKAGE);
    files.sort_by(|a, b| a.name().cmp(b.name()));
    let mut page = INTRO.to_owned();
    for file in &files {
        page += &format!("\n## {}\n", file.name());
        let locations = file.source_code_info.iter().flat_map(|info| &info.location);
        page.extend(
            locations.flat_map(|it| &it.leading_detached_comments).map(|it| paragraphs(it)),
        );

        for (at, service) in file.service.iter().enumerate() {
            let side =
                |stream, name| format!("{}{}", if stream { "stream " } else { "" }, link(name));
            let methods = service.method.iter().map(|it| {
                let request = side(it.client_streaming(), it.input_type());
                [code(it.name()), request, side(it.server_streaming(), it.output_type())]
            });
            let head = ["Method", "Request", "Response", "Meaning"];
            page += &section(file, [SERVICES, at], service.name(), head, methods);
        }
        for (at, message) in file.message_type.iter().enumerate() {
            let nests = message.nested_type.len() + message.enum_type.len();
            assert_eq!(nests, 0, "this page cannot show the types inside {}", message.name());
            let fields = (message.field.iter())
                .map(|it| [code(it.name()), it.number().to_string(), type_of(it, message)]);
            let head = ["Field", "Number", "Type", "Meaning"];
            page += &section(file, [MESSAGES, at], message.name(), head, fields);
        }
        for (at, list) in file.enum_type.iter().enumerate() {
            let rows: Vec<_> = (list.value.iter().enumerate())
                .map(|(n, it)| {
                    let meaning = comment(file, &[ENUMS, at, MEMBERS, n]).into();
                    [code(it.name()), it.number().to_string(), meaning]
                })
                .collect();
            let about = paragraphs(comment(file, &[ENUMS, at]));
            let table = table(["Value", "Number", "Meaning"], &rows);
            page += &format!("\n### {}\n{about}{table}", list.name());
        }
    }
    assert_current("grpc.md", &page);
}
